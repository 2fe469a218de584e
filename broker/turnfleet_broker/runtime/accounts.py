"""What the whole fleet counts: tenants' running turns and spend, and faults of the model's credentials."""

import secrets
from typing import Literal

from turnfleet_broker.namespace import Namespace

_MICRO = 1_000_000


class Accounts:
    """Tenants are named as in a conversation's key."""

    def __init__(self, namespace: Namespace) -> None:
        self._run = namespace.shared.run
        self._lease_ms = int(namespace.settings.lease_seconds * 1000)

    async def running(self, tenant: str, cap: int, change: Literal["take", "renew", "free"], *claims: str) -> int:
        """How many more of the tenant's turns may run, or -1 if one that was to be taken may not."""
        return int(await self._run("tenant_turns", tenant, cap, self._lease_ms, change, *claims))

    async def spent(self, tenant: str, period: float, add: float = 0) -> float:
        charge = (round(add * _MICRO), secrets.token_hex(12)) if add else ()
        return int(await self._run("tenant_spend", tenant, int(period * 1000), *charge)) / _MICRO

    async def strike(self, model: str) -> int:
        """The faults in a row, this one included; 0 if the model has never worked in this namespace."""
        return int(await self._run("strike", model, secrets.token_hex(8)))

    async def worked(self, model: str) -> None:
        await self._run("strike", model, "")
