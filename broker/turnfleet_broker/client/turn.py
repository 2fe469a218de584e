"""A handle on one turn."""

import math
import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal, NamedTuple

from turnfleet_broker.client.connections import Connections
from turnfleet_broker.client.cursor import Cursor
from turnfleet_broker.content import clean_text
from turnfleet_broker.errors import NotFound
from turnfleet_broker.events import Event, ResultEvent, TurnStartedEvent
from turnfleet_broker.keys import checked_id, split_key
from turnfleet_broker.records import TurnEnded, decode_record, number_of
from turnfleet_broker.results import Result

CANCELLED = "the caller cancelled the turn"


class Turn:
    def __init__(self, connections: Connections, key: str, turn_id: str, sent_after: str | None = None) -> None:
        checked_id(turn_id, "a turn id")
        self.id = turn_id
        self._connections, self._key, self._sent_after = connections, key, sent_after
        self._result: Result | None = None

    def __repr__(self) -> str:
        return f"Turn({self.conversation!r}, {self.id!r})"

    @property
    def conversation(self) -> str:
        return split_key(self._key)[1]

    async def events(self, after: str | None = None) -> AsyncGenerator[Event]:
        """The turn's events, from its start or from an event's id, up to its `result`.

        If the input joins a running turn, they are that turn's from then on.
        """
        started = False
        if after is None:
            cursor = Cursor.after(
                self._sent_after or (place := await self._locate(to_listen=True)).before or place.tail
            )
        elif (cursor := Cursor.parse(after)).turn != self.id:
            place = await self._locate()
            if place.end <= cursor.number:
                return  # the id is its result's, or a later one
            started = bool(place.before) and number_of(place.before) < number_of(cursor.tail)
        async with aclosing(self._follow(cursor, started)) as events:
            async for event in events:
                yield event

    async def result(self) -> Result:
        """Wait for the turn to end, however long that takes. Raises `NotFound` if it is deleted or lost."""
        if self._result is None and not self._sent_after:  # one that we have just sent has hardly ended
            await self._locate()
        if self._result is None:
            self._note(await self._connections.locate_when_ended(self._key, self.id))
        assert self._result is not None
        return self._result

    async def status(self) -> Literal["queued", "started", "done"]:
        place = await self._locate()
        return "done" if self._result else "started" if place.before else "queued"

    async def cancel(self, reason: str = CANCELLED) -> bool:
        """Stop this turn, or withdraw it if it has not started. False if it had ended or was stopping."""
        return await cancel(self._connections, self._key, self.id, reason) > 0

    async def withdraw(self, reason: str = "the caller withdrew the message") -> bool:
        """Like `cancel`, but only while the input still waits."""
        return await cancel(self._connections, self._key, self.id, reason, only_waiting=True) > 0

    async def _follow(self, cursor: Cursor, started: bool) -> AsyncGenerator[Event]:
        async with aclosing(self._connections.follow(self._key, self.id, cursor)) as events:
            async for event in events:
                if event.turn == self.id:
                    if isinstance(event, ResultEvent):
                        self._result = event.result
                        break
                    started |= isinstance(event, TurnStartedEvent)
                    yield event
                elif started and event.turn == cursor.turn:
                    yield event
        yield event

    async def _locate(self, to_listen: bool = False) -> "_Place":
        return self._note(await self._connections.run("locate", self._key, self.id, int(to_listen)))

    def _note(self, found: list[Any]) -> "_Place":
        if len(found) < 3:
            raise NotFound(f"there is no turn {self.id!r} in conversation {self.conversation!r}")
        _, tail, before, *ending = found
        if ending and isinstance(record := decode_record(ending[1]), TurnEnded):
            self._result = record.result
        elif ending:
            self._result = Result("failed", "its stored result is corrupt")
        return _Place(tail.decode(), "" if before == b"queued" else before.decode(), ending[0] if ending else math.inf)


class _Place(NamedTuple):
    tail: str
    before: str
    """The entry before the turn's first; empty while it is queued."""
    end: float
    """The number of the entry that ended it."""


async def cancel(connections: Connections, key: str, turn: str, reason: str, only_waiting: bool = False) -> int:
    reason = clean_text(reason[:500]).strip() or CANCELLED
    count: int = await connections.run("cancel", key, turn, reason, secrets.token_hex(8), int(only_waiting))
    if count < 0:
        raise NotFound(f"there is no conversation {split_key(key)[1]!r}")
    return count
