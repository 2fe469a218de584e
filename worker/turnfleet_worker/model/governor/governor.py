"""Decides when each request may go to the model."""

import asyncio
from collections.abc import Mapping

from turnfleet_broker.namespace import Namespace
from turnfleet_broker.results import Usage
from turnfleet_worker.model.governor.limits import RateLimit


class Permit:
    def answered(self, status: int, headers: Mapping[str, str]) -> None:
        """Call it once the response's headers are there, errors included."""

    def settle(self, usage: Usage) -> None:
        """Call it once, at the end, whatever happened."""


class Governor:
    def __init__(self, namespace: Namespace, configured: Mapping[str, RateLimit]) -> None:
        self._namespace, self._configured = namespace, configured

    async def run(self) -> None:
        await asyncio.Event().wait()

    async def admit(self, model: str, input_tokens: int, tenant: str, background: bool) -> Permit:
        return Permit()
