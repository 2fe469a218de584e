"""One piece of work that this process holds."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from turnfleet_broker.connection.shard import Shard

COALESCE_SECONDS = 0.05


class Source(NamedTuple):
    """One stream of one partition."""

    partition: int
    shard: Shard
    stream: str

    @property
    def suspect(self) -> bool:
        return self.stream.endswith(":suspect")

    @property
    def background(self) -> bool:
        return self.stream == "turns:background"


class Lease:
    """A pending stream entry, and the token that every write on its behalf must show."""

    call = ""

    def __init__(self, source: Source, entry: str, key: str, turn: str, token: str) -> None:
        self.source, self.entry, self.key, self.turn, self.token = source, entry, key, turn, token
        self.deadline = 0.0
        """Until this reading of the monotonic clock, its work may keep the event loop blocked."""

    def hear(self, hint: bytes) -> None:
        """Takes a pub/sub message about this work."""
        raise NotImplementedError

    def renewed(self, verdict: bytes) -> None:
        """Takes what `renew.lua` said of it."""
        raise NotImplementedError


class LiveWriter:
    """Writes to the live stream: at once the first time, and then at intervals, one write at a time.

    `pending` returns the records that are due, so its owner can coalesce what has piled up.
    """

    __slots__ = ("_lease", "_pending", "_task", "_writes")

    def __init__(self, lease: Lease, pending: Callable[[], list[bytes]]) -> None:
        self._lease, self._pending = lease, pending
        self._task: asyncio.Task[None] | None = None
        self._writes = 0

    def poke(self) -> None:
        if self._task is None:
            self._task = asyncio.create_task(self._keep_writing())

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def flush(self) -> None:
        self.close()
        await self._write(self._pending())

    async def _keep_writing(self) -> None:
        while records := self._pending():
            await self._write(records)
            await asyncio.sleep(COALESCE_SECONDS)
        self._task = None

    async def _write(self, records: list[bytes]) -> None:
        lease = self._lease
        self._writes += 1
        await lease.source.shard.run("live", lease.key, lease.token, lease.call, self._writes, *records)
