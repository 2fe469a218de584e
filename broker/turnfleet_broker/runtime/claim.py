"""A coordinator's hold on one conversation."""

import asyncio
import math
import time
from collections import deque
from typing import Any, Final, Literal

from turnfleet_broker import records
from turnfleet_broker.connection.shard import Argument
from turnfleet_broker.records import START, Entry, Frame, Record, Traits, decode_entries, decode_frame, encode
from turnfleet_broker.runtime.lease import Lease, Source

UNCHANGED: Final = "unchanged"
_MAX_FRAMES = 256


class Fenced(Exception):
    """The claim is no longer ours."""


class Rewound(Exception):
    """A failover has lost entries that we had read."""


class Batch:
    """What one commit does, in order."""

    def __init__(self) -> None:
        self.operations: list[Argument] = []
        self.releases = False
        self.makes_progress = False

    def log(self, record: Record) -> None:
        match record:
            case records.Replied():
                self.operations += "reply", encode(record), ""
                self.makes_progress = True
            case records.StepAbandoned():
                self.operations += "abandon", encode(record), "its reply was discarded"
            case records.Stop():
                self.operations += "stop", record.status, record.reason
            case records.SummaryStarted() if record.kind != "full":
                self.operations += "summary", encode(record), record.id
            case _:
                self.operations += "log", encode(record), ""

    def dispatch(self, dispatched: records.CallDispatched, started: records.CallStarted) -> None:
        """`started` travels with the call, and is logged when a worker takes it."""
        call = {"id": started.call, "name": started.name, "use_id": started.use_id}
        details: dict[str, str | Traits] = {"pool": dispatched.pool, "key": dispatched.key, "traits": dispatched.traits}
        self.operations += "log", encode(dispatched), "", "dispatch", encode(call | details), encode(started)

    def expire(self, call: str, why: str) -> None:
        self.operations += "expire", call, why

    def park(self, until: float | None) -> None:
        self._release("park", "" if until is None else int(until * 1000) + 1, "")

    def queue_at(self, gate: str, place: float) -> None:
        """Before parking. The lowest place is let through first."""
        self.operations += "gate", gate, place

    def hand_over(self) -> None:
        self._release("hand_over", "", "")

    def end(self, record: records.TurnEnded, retention: float | Literal["unchanged"] | None) -> None:
        milliseconds = retention if retention == UNCHANGED else math.ceil(retention * 1000) if retention else ""
        self._release("end", encode(record), milliseconds)

    def _release(self, *operation: Argument) -> None:
        self.operations += operation
        self.releases = True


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
        if not (frame and len(frame.entries) == 1 and type(frame.entries[0].record) is records.CallStarted):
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

    async def end_unread(self, record: records.TurnEnded) -> None:
        """End the turn whatever its log holds."""
        self._commits += 1
        await self.source.shard.run("commit", self.key, self.token, self._commits, "", "end", encode(record), UNCHANGED)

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
