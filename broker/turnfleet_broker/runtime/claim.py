"""A coordinator's hold on one conversation."""

import asyncio
import time
from collections import deque
from typing import Any

from turnfleet_broker import records
from turnfleet_broker.records import START, Entry, Frame, Record, decode_entries, decode_frame, encode
from turnfleet_broker.results import Result
from turnfleet_broker.runtime.batch import Batch
from turnfleet_broker.runtime.lease import Lease, Source

_MAX_FRAMES = 256


class Fenced(Exception):
    """The claim is no longer ours."""


class Rewound(Exception):
    """A failover has lost entries that we had read."""


class Claim(Lease):
    def __init__(self, source: Source, token: str, claimed: list[Any], now: int) -> None:
        ticket, key, turn, self.deaths, frame = claimed
        super().__init__(source, ticket.decode(), key.decode(), turn.decode(), token)
        self.tenant = self.key.partition(":")[0]
        """As it stands in keys."""
        self.tail = START
        self._first = True
        self.behind = False
        """The log holds entries that only a commit can fetch."""
        self.woken = asyncio.Event()
        self._frames: deque[Frame | None] = deque([decode_frame(frame)])
        self._commits = 0
        self._context = b""
        self._set_clock(now)

    def now(self) -> float:
        """Redis's time, which is the log's."""
        return time.monotonic() + self._clock_offset

    def hear(self, hint: bytes) -> None:
        frame = decode_frame(hint)
        if len(self._frames) >= _MAX_FRAMES:
            self.behind = True
        else:
            self._frames.append(frame)
        # That a call has started changes no decision.
        if not (frame and {type(entry.record) for entry in frame.entries} == {records.CallStarted}):
            self.woken.set()

    def renewed(self, verdict: bytes) -> None:
        if verdict.decode() != self.tail:
            self.behind = True
            self.woken.set()

    def news(self) -> list[Entry]:
        """What others have added to the log, as far as pub/sub has brought it without a gap."""
        entries: list[Entry] = []
        while self._frames:
            frame = self._frames.popleft()
            if frame and frame.tail == self.tail:
                entries += frame.entries
                self.tail = frame.entries[-1].id
            # A commit may have fetched it already. But the claim's own frame must fit the state that we start from.
            elif self._first or not (frame and frame.entries and frame.number < records.number_of(self.tail)):
                self.behind = True
            self._first = False
        return entries

    async def commit(self, batch: Batch) -> tuple[bool, list[Entry]]:
        """Whether the batch was applied, and the log's next entries. It is not if it was decided on old news."""
        self._commits += 1
        self.behind = False
        verdict, *answer = await self.source.shard.run(
            "commit", self.key, self.token, self._commits, self.tail, *batch.operations
        )
        if verdict == b"fenced":
            raise Fenced
        if verdict == b"lost":
            self.tail, self.behind = START, True
            self._frames.clear()
            raise Rewound
        now, flat, more = answer
        self._set_clock(now)
        self.behind |= bool(more)
        if entries := decode_entries(flat):
            self.tail = entries[-1].id
        return verdict == b"done", entries

    async def end_unread(self, result: Result) -> None:
        """End the turn whatever its log holds."""
        self._commits += 1
        batch = Batch()
        batch.end(result)
        await self.source.shard.run("commit", self.key, self.token, self._commits, "", *batch.operations)

    async def context(self) -> bytes:
        """The caller's, which cannot change while the claim lasts."""
        self._context = self._context or (await self.source.shard.run("context", self.key))[0]
        return self._context

    async def settle_summary(self, record: records.Summarised) -> None:
        """Log a background summary. This needs no claim, only that it is still the one that is awaited."""
        await self.source.shard.run("settle_summary", self.key, record.id, encode(record))

    async def record_at(self, number: int) -> Record | None:
        found = await self.source.shard.run("entry", self.key, number)
        return records.decode_record(found) if found else None

    @property
    def begins_log(self) -> bool:
        """Whether the claim came with the log's first entry, so that there is nothing to load."""
        return bool(self._frames and (frame := self._frames[0]) and frame.tail == START)

    async def load_snapshot(self) -> bytes:
        snapshot: bytes | None = await self.source.shard.run("snapshot", self.key, self.token)
        return snapshot or b""

    async def save_snapshot(self, snapshot: bytes) -> None:
        await self.source.shard.run("snapshot", self.key, self.token, snapshot)

    def _set_clock(self, now: int) -> None:
        self._clock_offset = now / 1000 - time.monotonic()
