"""Whether a conversation may take a step now. One that may not waits at a gate, parked."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

from turnfleet_broker.runtime.accounts import Accounts
from turnfleet_broker.runtime.claim import Claim
from turnfleet_broker.runtime.gates import Gates
from turnfleet_worker.model.holds import Holds
from turnfleet_worker.options import TenantLimits

log = logging.getLogger("turnfleet")

LimitsByTenant = Callable[[str], TenantLimits | None]

_NO_LIMITS = TenantLimits()


class Wait(NamedTuple):
    gate: str
    code: str
    message: str


class Admission:
    """A tenant without limits costs no round trip."""

    def __init__(self, accounts: Accounts, gates: Gates, holds: Holds, limits: LimitsByTenant | None) -> None:
        self._accounts, self._gates, self._holds = accounts, gates, holds
        self._limits = limits
        self._charges: set[asyncio.Task[float]] = set()
        self._grants: dict[Claim, int] = {}
        self._refusals: dict[Claim, int] = {}
        """Both hold the cap of the claim's tenant."""

    def limits(self, tenant: str) -> TenantLimits:
        return (self._limits and self._limits(unquote(tenant))) or _NO_LIMITS

    async def wait_for(self, claim: Claim, model: str) -> Wait | None:
        if reason := self._holds.reason(model):
            return Wait(f"model {model}", "held", f"Waiting until the model can be used again: {reason}")
        if claim not in self._grants and (cap := self.limits(claim.tenant).running_turns):
            if await self._accounts.running(claim.tenant, cap, "take", _name(claim)) < 0:
                self._refusals[claim] = cap
                return Wait(f"tenant {claim.tenant}", "tenant_busy", f"Waiting: the tenant has {cap} turns running.")
            self._grants[claim] = cap
        return None

    async def overspent(self, tenant: str) -> bool:
        limits = self.limits(tenant)
        return limits.spend_usd is not None and await self._accounts.spent(tenant, limits.period) >= limits.spend_usd

    def charge(self, tenant: str, cost_usd: float | None) -> None:
        """Not awaited: a cancelled step is charged too. Later checks follow it on the same connection."""
        if cost_usd and (limits := self.limits(tenant)).spend_usd:
            task = asyncio.create_task(self._accounts.spent(tenant, limits.period, cost_usd))
            self._charges.add(task)
            task.add_done_callback(self._charges.discard)

    def close(self) -> None:
        for task in self._charges:
            task.cancel()

    async def release(self, claim: Claim) -> None:
        """Also for a claim that was refused: room may have come free before it had reached the gate."""
        if cap := max(self._grants.pop(claim, 0), self._refusals.pop(claim, 0)):
            room = await self._accounts.running(claim.tenant, cap, "free", _name(claim))
            await self._gates.open(f"tenant {claim.tenant}", min(room, 1))

    async def renew(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            claims: dict[tuple[str, int], list[Claim]] = defaultdict(list)
            for claim, cap in self._grants.items():
                claims[claim.tenant, cap].append(claim)
            await asyncio.gather(*(self._renew(*key, each) for key, each in claims.items()))

    async def sweep(self, seconds: float) -> None:
        """Opens the gates whose reason is gone, also when whoever should have done so has died."""
        while True:
            await asyncio.sleep(seconds)
            for error in await asyncio.gather(*map(self._open, await self._gates.closed()), return_exceptions=True):
                if error:  # such as from the app's `tenant_limits`; the other gates must still open
                    log.error("a gate could not be opened", exc_info=error)

    async def _renew(self, tenant: str, cap: int, claims: list[Claim]) -> None:
        unreleased = [_name(claim) for claim in claims if claim in self._grants]
        await self._accounts.running(tenant, cap, "renew", *unreleased)

    async def _open(self, gate: str) -> None:
        kind, _, name = gate.partition(" ")
        if kind == "tenant" and (cap := self.limits(name).running_turns):
            await self._gates.open(gate, await self._accounts.running(name, cap, "renew"))
        elif kind == "tenant" or not self._holds.reason(name):
            await self._gates.open(gate)


def _name(claim: Claim) -> str:
    return f"{claim.token} {claim.entry}"
