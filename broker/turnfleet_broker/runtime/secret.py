"""A random secret that all processes of a namespace share, so that nobody has to hand one out."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from turnfleet_broker.errors import TurnfleetError
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.settings import Settings

_PATIENCE_SECONDS = 10


class SharedSecret:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.value = secrets.token_hex(32).encode()
        self.reached_redis_at = 0.0

    @asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        """Agrees on it anew at each heartbeat, in case Redis has lost it."""
        async with AsyncExitStack() as stack:
            namespace = await Namespace.open(self._settings)
            stack.push_async_callback(namespace.close)
            await self._agree(namespace)
            stack.callback(asyncio.create_task(self._keep(namespace)).cancel)
            yield

    async def _keep(self, namespace: Namespace) -> None:
        while True:
            await asyncio.sleep(self._settings.heartbeat_seconds)
            with suppress(TurnfleetError):
                await self._agree(namespace)

    async def _agree(self, namespace: Namespace) -> None:
        self.value = await namespace.shared.run("secret", self.value, timeout=_PATIENCE_SECONDS)
        self.reached_redis_at = time.monotonic()
