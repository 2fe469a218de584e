"""Following a conversation: subscribe, read, then take what pub/sub brings as long as it fits on."""

import asyncio
import itertools
import weakref
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Sequence

from turnfleet_broker import records
from turnfleet_broker.client.cursor import Cursor
from turnfleet_broker.client.waiter import Waiter
from turnfleet_broker.connection.shard import Shard
from turnfleet_broker.errors import NotFound, TurnfleetError
from turnfleet_broker.events import Event
from turnfleet_broker.keys import split_key
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.records import START, Entry, decode_entries, decode_frame, number_of

_MAX_FRAMES = 64
_HEADS_PER_SCRIPT = 500
# Their events cannot be taken back, so they are shown only once a failover cannot lose them.
_FINAL = (
    records.TurnStarted,
    records.TurnJoined,
    records.ApprovalRequested,
    records.Commanded,
    records.Relayed,
    records.Replied,
    records.CallEnded,
    records.LateResult,
    records.TurnEnded,
)


class Reader:
    def __init__(self, namespace: Namespace, key: str, turn: str, cursor: Cursor) -> None:
        self.key, self.turn, self.cursor = key, turn, cursor
        self.shard = namespace.partition(key)
        self._replicated = namespace.min_replicas > 0
        self._frames: deque[bytes] = deque()
        self._behind = False
        self._reached = 0
        """The number that the last read went up to. Live entries below it may have expired."""
        self._closed = False
        self._woken = asyncio.Event()

    def hear(self, frame: bytes) -> None:
        """An empty frame means: read. A slow reader drops its frames, and catches up from Redis."""
        if frame and len(self._frames) < _MAX_FRAMES:
            self._frames.append(frame)
        else:
            self._behind = True
        self._woken.set()

    def compare(self, head: bytes) -> None:
        if head.decode() != f"{self.cursor.tail} {self.cursor.number}":
            self.hear(b"")

    def close(self) -> None:
        self._closed = True
        self._woken.set()

    async def events(self) -> AsyncGenerator[Event]:
        self.shard.subscribe(f"watch:{self.key}", self.hear)
        try:
            while True:
                await self._woken.wait()
                if self._closed:
                    raise TurnfleetError("the client was closed")
                self._woken.clear()
                while self._frames or self._behind:
                    entries = await self._read() if self._behind else self._from_frame()
                    if entries is None:
                        yield await self._rewind()
                        continue
                    if self._replicated and not await self._confirmed(entries):
                        self._behind = True
                        continue
                    for event in itertools.chain.from_iterable(map(self.cursor.advance, entries)):
                        yield event
                    del entries  # a page may be large, and the reader idle for long
                    self.cursor.number = max(self.cursor.number, self._reached)
        finally:
            self.shard.unsubscribe(f"watch:{self.key}", self.hear)

    def _from_frame(self) -> Sequence[Entry]:
        self._reached = 0
        frame = decode_frame(self._frames.popleft())
        if frame and frame.tail == self.cursor.tail and frame.number == self.cursor.number:
            return frame.entries
        if not (frame and frame.entries and frame.number < self.cursor.number):  # else a read has covered it
            self._behind = True
        return ()

    async def _read(self) -> list[Entry] | None:
        """The next page, or None if the reader's place has been lost."""
        self._frames.clear()
        self._behind, self._reached = False, 0
        place = (self.key, self.turn, self.cursor.tail, self.cursor.number)
        verdict, *page = await self.shard.run("read", *place)
        if not page and self._replicated:  # bad news from a primary that has been cut off is not news
            verdict, *page = await self.shard.run("read", *place, durable=True)
        if verdict == b"gone":
            if self.turn or self.cursor.tail != START:
                raise NotFound(f"conversation {split_key(self.key)[1]!r} was deleted, or Redis has lost it")
            return []  # it is yet to begin
        if verdict == b"lost":
            return None
        upto, log, live = page
        self._behind |= verdict == b"more"
        self.cursor.number = min(self.cursor.number, upto)  # a failover may have lost live entries alone
        self._reached = upto
        entries = decode_entries(log) + [each for each in decode_entries(live) if each.record != records.Corrupt()]
        return sorted((each for each in entries if number_of(each.id) <= upto), key=lambda each: number_of(each.id))

    async def _confirmed(self, entries: Sequence[Entry]) -> bool:
        last = next((each for each in reversed(entries) if _is_final(each.record)), None)
        return not last or bool(await self.shard.run("confirm", self.key, last.id, durable=True))

    async def _rewind(self) -> Event:
        self._behind = True
        if self.cursor.tail != self.cursor.anchor:
            return self.cursor.rewind(self.cursor.anchor)
        # Redis has lost writes that it had confirmed. The best left to do is to show the turn again.
        found = await self.shard.run("locate", self.key, self.turn or self.cursor.turn)
        if len(found) < 3:
            raise NotFound(f"conversation {split_key(self.key)[1]!r} no longer holds the place to go on from")
        event = self.cursor.rewind(found[1 if found[2] == b"queued" else 2].decode())
        self.cursor.turn = ""
        return event


class Readers:
    """All of a client's readers. Once per heartbeat, those that pub/sub has left behind are told to read."""

    def __init__(self, heartbeat_seconds: float) -> None:
        self._readers: weakref.WeakSet[Reader | Waiter] = weakref.WeakSet()
        self._task = asyncio.create_task(self._beat(heartbeat_seconds))
        self.add = self._readers.add
        self.discard = self._readers.discard

    def close(self) -> None:
        self._task.cancel()
        for reader in self._readers:
            reader.close()

    async def _beat(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            await asyncio.gather(*itertools.starmap(_check, self._batches()), return_exceptions=True)

    def _batches(self) -> list[tuple[Shard, list[Reader | Waiter]]]:
        by_shard: dict[Shard, list[Reader | Waiter]] = defaultdict(list)
        for reader in self._readers:
            by_shard[reader.shard].append(reader)
        return [
            (shard, readers[first : first + _HEADS_PER_SCRIPT])
            for shard, readers in by_shard.items()
            for first in range(0, len(readers), _HEADS_PER_SCRIPT)
        ]


def _is_final(record: records.Record) -> bool:
    """A caller who is asked to run a tool may cause a side effect."""
    return type(record) in _FINAL or (type(record) is records.CallStarted and record.by_caller)


async def _check(shard: Shard, readers: list[Reader | Waiter]) -> None:
    heads = await shard.run("heads", *(part for reader in readers for part in (reader.key, reader.turn)), timeout=0)
    for reader, head in zip(readers, heads, strict=True):
        reader.compare(head)
