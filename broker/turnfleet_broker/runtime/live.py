"""Writing deltas and progress to the live streams."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from weakref import WeakValueDictionary

from turnfleet_broker.connection.commands import Argument
from turnfleet_broker.connection.shard import Shard
from turnfleet_broker.runtime.lease import Lease

log = logging.getLogger("turnfleet")

COALESCE_SECONDS = 0.05
_WRITERS_PER_SCRIPT = 200


class LiveWriter:
    """Writes at once the first time, and from then on with its partition's next round.

    `pending` returns the records that are due, so its owner can coalesce what has piled up.
    """

    __slots__ = ("_first", "_lease", "_pending", "_rounds", "_writes")

    def __init__(self, lease: Lease, pending: Callable[[], list[bytes]]) -> None:
        self._lease, self._pending = lease, pending
        self._first: asyncio.Task[None] | None = None
        self._rounds: _Rounds | None = None
        self._writes = 0

    def poke(self) -> None:
        if self._rounds:
            self._rounds.due[self] = None
        elif self._first is None:
            self._first = asyncio.create_task(self._write_first())

    def close(self) -> None:
        if self._rounds:
            self._rounds.leave(self)
        elif self._first:
            self._first.cancel()

    async def flush(self) -> None:
        if self._first:  # its records are no longer pending, and it may have to be sent again
            await self._first
        self.close()
        await _write(self._lease.source.shard, [self])

    def arguments(self) -> tuple[Argument, ...]:
        if not (records := self._pending()):
            return ()
        self._writes += 1
        return self._lease.key, self._lease.token, self._lease.call, self._writes, len(records), *records

    async def _write_first(self) -> None:
        shard = self._lease.source.shard
        await _write(shard, [self])
        self._rounds = _ROUNDS.get(shard) or _ROUNDS.setdefault(shard, _Rounds(shard))
        self._rounds.join(self)


class _Rounds:
    """One script for all that is due: Redis and the readers then wake once a round, not once for each stream."""

    def __init__(self, shard: Shard) -> None:
        self.due: dict[LiveWriter, None] = {}
        self._writers: set[LiveWriter] = set()
        self._shard = shard
        self._task: asyncio.Task[None]

    def join(self, writer: LiveWriter) -> None:
        if not self._writers:
            self._task = asyncio.create_task(self._run())
        self._writers.add(writer)
        self.due[writer] = None

    def leave(self, writer: LiveWriter) -> None:
        self.due.pop(writer, None)
        self._writers.discard(writer)
        if not self._writers:
            self._task.cancel()

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(COALESCE_SECONDS)
            due, self.due = list(self.due), {}
            for first in range(0, len(due), _WRITERS_PER_SCRIPT):
                await _write(self._shard, due[first : first + _WRITERS_PER_SCRIPT])


_ROUNDS: WeakValueDictionary[Shard, _Rounds] = WeakValueDictionary()


async def _write(shard: Shard, writers: Iterable[LiveWriter]) -> None:
    try:
        if arguments := [argument for writer in writers for argument in writer.arguments()]:
            await shard.run("live", *arguments)
    except Exception:  # readers can do without these, but not with a partition whose rounds have ended
        log.exception("deltas or progress could not be written")
