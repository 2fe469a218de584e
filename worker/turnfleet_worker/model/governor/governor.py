"""Decides when each request may go to the model."""

import asyncio
from collections.abc import Mapping

from turnfleet_broker.namespace import Namespace
from turnfleet_broker.runtime.rates import Account
from turnfleet_worker.model.governor.gate import Gate
from turnfleet_worker.model.governor.limits import RateLimit
from turnfleet_worker.model.governor.permit import Permit


class Governor:
    """Has a gate for each model that is in use."""

    def __init__(self, namespace: Namespace, configured: Mapping[str, RateLimit]) -> None:
        self._namespace, self._configured = namespace, configured
        self._gates: dict[str, Gate] = {}
        self._new: asyncio.Queue[str] = asyncio.Queue()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._keep(await self._new.get()))

    async def admit(self, model: str, input_tokens: int, tenant: str, background: bool) -> Permit:
        """Wait until a request may be sent. `input_tokens` is an estimate, without cache reads."""
        if (gate := self._gates.get(model)) is None:
            limit = self._configured.get(model, RateLimit())
            gate = self._gates[model] = Gate(model, limit, Account(self._namespace, model))
            self._new.put_nowait(model)
        return Permit(gate, await gate.enter(input_tokens, tenant, background))

    def throttled(self, background: bool) -> int:
        """May be called from another thread."""
        return sum(gate.throttled(background) for gate in list(self._gates.values()))

    async def _keep(self, model: str) -> None:
        await self._gates[model].run_until_idle()
        del self._gates[model]
