"""What a blocking caller needs of its connections besides: new ones after a fork, and no wait without an end."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Generator
from functools import partial
from typing import TypeVar, cast

from turnfleet_broker.client.background import Loop, iterate
from turnfleet_broker.client.connections import Connections
from turnfleet_broker.namespace import Namespace

T = TypeVar("T")

_PROBE_SECONDS = 1


class SyncConnections(Connections):
    _loop: Loop | None = None

    async def namespace(self, *, create: bool = True) -> Namespace:
        self._move_in()
        return await super().namespace(create=create)

    async def close(self) -> None:
        self._move_in()
        await super().close()

    async def unless_away(self, key: str | None, work: Awaitable[T]) -> T:
        """Readers wait for Redis for ever. This raises `Unavailable` as other calls do, if the key's partition is
        away; without a key, if any is.
        """
        try:
            async with asyncio.TaskGroup() as group:
                probing = group.create_task(self._probe(key))
                outcome = await work
                probing.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return outcome

    def read(self, key: str | None, items: AsyncGenerator[T], timeout: float | None) -> Generator[T, None, None]:
        return iterate(items, timeout, partial(self.unless_away, key))

    def __del__(self) -> None:
        if self._loop and self._namespace:
            if self._loop.alive:
                self._loop.call_soon_threadsafe(self._loop.start, self.close)
            else:
                self._leave()

    async def _probe(self, key: str | None) -> None:
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            namespace = await self.namespace(create=False)
            for shard in [namespace.partition(key)] if key else namespace.partitions:
                await shard.run("locate", "", "", durable=True, timeout=self.timeout)

    def _move_in(self) -> None:
        if (loop := cast(Loop, asyncio.get_running_loop())) is not self._loop:
            self._leave()
            self._loop = loop

    def _leave(self) -> None:
        """Forget what was opened before a fork, without touching it."""
        if self._loop:
            closed = self._closed
            self._loop.kept.add(self._namespace)
            super().__init__(self.settings, self.timeout)
            self._closed = closed
