"""The coordinator: claims conversations, and gives each a driver."""

import contextlib
import logging
from collections.abc import Coroutine, Iterable, Mapping
from typing import Any

from turnfleet_broker import keys
from turnfleet_broker.namespace import Namespace, offer
from turnfleet_broker.relay.chores import relays
from turnfleet_broker.relay.outbox import subscribe
from turnfleet_broker.results import Result
from turnfleet_broker.runtime.accounts import Accounts
from turnfleet_broker.runtime.claim import Claim, Fenced
from turnfleet_broker.runtime.gates import Gates
from turnfleet_broker.runtime.lease import Source
from turnfleet_broker.runtime.role import Role, with_suspects
from turnfleet_broker.runtime.timers import Timers
from turnfleet_broker.runtime.toolsets import ToolLists
from turnfleet_broker.settings import Settings
from turnfleet_tools.declared import CALLER_POOL
from turnfleet_worker import metrics, toolsets
from turnfleet_worker.admission import Admission, LimitsByTenant
from turnfleet_worker.agent import Agent
from turnfleet_worker.driver import Driver
from turnfleet_worker.effects import HANDLERS
from turnfleet_worker.effects.placement import offer_of
from turnfleet_worker.memory import RecentStates
from turnfleet_worker.model.api import Api
from turnfleet_worker.model.caller import Caller
from turnfleet_worker.model.governor import Governor, RateLimit
from turnfleet_worker.model.holds import Holds
from turnfleet_worker.model.prices import Price
from turnfleet_worker.oversight import Oversight, start_at_zero

log = logging.getLogger("turnfleet")

DEFAULT_CONCURRENCY = 2000
_HOPELESS_DEATHS = 7
"""The broker tells a turn to stop after five. If even that kills coordinators, it is ended unread."""

_ABSENT = Agent(metrics.UNKNOWN, model="unknown")


class Coordinator(Role[Claim]):
    kind = "coordinator"
    take_script = "take_turns"
    drain_seconds = 120

    def __init__(
        self,
        agents: Iterable[Agent],
        api: Api,
        settings: Settings,
        concurrency: int | None,
        prices: Mapping[str, Price],
        rate_limits: Mapping[str, RateLimit],
        tenant_limits: LimitsByTenant | None,
        webhook_events: frozenset[str] = frozenset(),
    ) -> None:
        super().__init__(settings, DEFAULT_CONCURRENCY if concurrency is None else concurrency)
        self.api, self._prices, self._rate_limits, self._tenant_limits = api, prices, rate_limits, tenant_limits
        self._roots, self._webhook_events = list(agents), webhook_events
        self._adopt(self._roots)
        self._recent = RecentStates()
        self._closing = contextlib.AsyncExitStack()
        pools = {tool.pool for agent in self._agents.values() for tool in agent.tools} - {CALLER_POOL}
        self.streams = [*with_suspects(keys.TURNS), keys.BACKGROUND_TURNS]
        self.reaped_streams = self.streams + with_suspects(*map(keys.calls_stream, pools))

    def _adopt(self, roots: list[Agent]) -> None:
        self._agents = {path: agent for root in roots for path, agent in root.family()}
        # A turn is passed on only for a tool in the app's code. One that a toolset has dropped is gone for all.
        family = (member for root in self._roots for member in root.family())
        offers = [offer("code", "/".join(path), tool) for path, agent in family for tool in agent.tool_names]
        for path, agent in self._agents.items():
            start_at_zero(agent)
            offers += (offer_of(path, *tool) for tool in [(), *zip(agent.tool_names)])
            for kind, names in (("model", agent.models), ("effort", agent.efforts)) if len(path) == 1 else ():
                offers += (offer(kind, agent.name, name) for name in names)
        self.offers = offers

    def agent(self, path: tuple[str, ...]) -> Agent:
        """A stand-in if we lack it: that is enough to wind the turn up or to pass it on."""
        return self._agents.get(path, _ABSENT)

    async def run(self) -> None:
        async with self._closing:
            self._closing.push_async_callback(self.api.aclose)
            if self._webhook_events:  # before the first turn is taken, and whether or not `jobs` has ever run
                await self._subscribe()
            await super().run()

    async def _subscribe(self) -> None:
        namespace = await Namespace.open(self.settings)
        try:
            await subscribe(namespace, self._webhook_events)
        finally:
            await namespace.close()

    def chores(self) -> list[Coroutine[Any, Any, None]]:
        namespace, heartbeat = self.namespace, self.settings.heartbeat_seconds
        accounts, governor = Accounts(namespace), Governor(namespace, self._rate_limits)
        holds = Holds(self.api, accounts)
        self.overseer = Oversight(governor, holds, {agent.name for agent in self._roots})
        self.timers = Timers(namespace)
        self.admission = Admission(accounts, Gates(namespace), holds, self._tenant_limits)
        self.caller = Caller(self.api, governor, holds, self._prices, self.admission.charge)
        self._closing.callback(self.admission.close)
        return [
            *self.timers.loops(),
            *relays(namespace, self._webhook_events),
            governor.run(),
            toolsets.follow(ToolLists(namespace), self._roots, self._adopt, heartbeat),
            holds.publish(),
            holds.probe(heartbeat),
            self.admission.renew(heartbeat),
            self.admission.sweep(heartbeat),
        ]

    def lease(self, source: Source, token: str, claimed: list[Any], now: int) -> Claim:
        return Claim(source, token, claimed, now)

    def on_drain(self) -> None:
        self.caller.defer_waiting()
        for claim in self.leases:
            claim.woken.set()

    async def work(self, lease: Claim) -> None:
        if lease.deaths >= _HOPELESS_DEATHS:
            await self._fail(lease, f"it was set aside after {lease.deaths} coordinators died while loading it")
            return
        driver = Driver(self, lease, await self._recent.load(lease), HANDLERS)
        async with driver.outlasting:
            await self._drive(driver)
            await self.admission.release(lease)

    async def _drive(self, driver: Driver) -> None:
        claim = driver.claim
        try:
            await driver.run()
        except Fenced:
            log.info("claim lost", extra={"conversation": claim.key, "turn": claim.turn})
        except Exception as error:
            log.exception("turn failed", extra={"conversation": claim.key, "turn": claim.turn})
            await self._fail(claim, f"the coordinator could not go on ({type(error).__name__})")
        else:
            if not (driver.state.step.open or driver.state.summaries.being_made):  # else it would seem to be ours still
                self._recent.keep(claim.key, driver.state)

    async def _fail(self, claim: Claim, reason: str) -> None:
        await claim.end_unread(Result("failed", reason, cost_usd=None))
        metrics.TURNS.labels(_ABSENT.name, "failed").inc()
