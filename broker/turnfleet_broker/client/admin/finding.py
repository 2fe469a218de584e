"""The conversations of a selection, newest first. No key is scanned, and no script looks at more than a page."""

import re
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from typing import Literal, NamedTuple, Self

import msgspec
from msgspec import Struct

from turnfleet_broker.client.admin.reports import Conversation, ConversationPage, Report
from turnfleet_broker.client.admin.selection import Selection, State, labels_of
from turnfleet_broker.client.admin.store import MAX_PAGE, Store, newest_first, together
from turnfleet_broker.connection.shard import Shard
from turnfleet_broker.errors import InvalidRequest
from turnfleet_broker.keys import split_key
from turnfleet_broker.results import Status

_BATCH = 200


class Place(NamedTuple):
    """In the order of all conversations, which nothing that happens to one changes."""

    created: int
    key: str

    @classmethod
    def parse(cls, cursor: str) -> Self:
        if not isinstance(cursor, str) or not (parts := re.fullmatch(r"([0-9]{1,15})\.([!-~]{3,2000})", cursor)):
            raise InvalidRequest(f"{cursor!r:.80} is not a cursor of this listing")
        return cls(int(parts[1]), parts[2])

    def __str__(self) -> str:
        return f"{self.created}.{self.key}"


class Row(Struct, array_like=True):
    """A conversation as `describe.lua` gives it."""

    key: str
    created: int
    tail: str
    state: State
    all_terms: str
    agent: str
    turn: str
    paused: str
    """By name, as opposed to by a rule."""
    last_turn: str
    queued_turns: int
    last_status: Status | Literal[""]
    last_reason: str

    @property
    def place(self) -> Place:
        return Place(self.created, self.key)

    @property
    def terms(self) -> set[str]:
        return set(self.all_terms.split())

    @property
    def unfinished(self) -> bool:
        return bool(self.turn or self.queued_turns)

    def summary(self) -> Conversation:
        tenant, conversation = split_key(self.key)
        return Conversation(
            tenant=tenant,
            id=conversation,
            agent=self.agent,
            state=self.state,
            labels=labels_of(self.terms),
            created=self.created / 1000,
            updated=max(self.created, int(self.tail.partition("-")[2])) / 1000,
            turn=self.turn,
            queued_turns=self.queued_turns,
            last_status=self.last_status or None,
            last_reason=self.last_reason,
        )


def matcher(selection: Selection) -> Callable[[Row], bool]:
    terms, named = selection.terms(), selection.named()
    return lambda row: (
        terms <= row.terms
        and (named is None or row.key in named)
        and selection.state in (None, row.state)
        and (selection.reason is None or (row.last_status == "failed" and selection.admits_reason(row.last_reason)))
    )


async def describe(store: Store, keys: Iterable[str]) -> list[Row]:
    """Those that exist, newest first."""
    by_shard: dict[Shard, list[str]] = defaultdict(list)
    for key in keys:
        by_shard[store.namespace.partition(key)].append(key)
    rows: list[Row] = []

    async def ask(shard: Shard, keys: list[str]) -> None:
        while keys:
            answers = await store.run(shard, "describe", *keys[:_BATCH])
            rows.extend(_row(key, answer) for key, answer in zip(keys, answers, strict=False) if answer)
            del keys[: len(answers)]

    await together(ask(shard, keys) for shard, keys in by_shard.items())
    return sorted(rows, key=lambda row: row.place, reverse=True)


def _row(key: str, answer: list[bytes | int]) -> Row:
    fields = [each.decode(errors="replace") if isinstance(each, bytes) else each for each in answer]
    return msgspec.convert([key, *fields], Row, strict=False)


def places(
    store: Store, selection: Selection, after: Place | None = None, size: int = MAX_PAGE
) -> AsyncGenerator[Place]:
    """As far as the indexes can tell, which is all the way for a rule."""
    state, failed = [f"state:{selection.state}"] * bool(selection.state), ["failed"] * bool(selection.reason)
    terms = [*selection.terms(), *state, *failed] or ["all"]

    async def of_partition(shard: Shard) -> AsyncGenerator[Place]:
        key, created = (after.key, str(after.created)) if after else ("", "")
        while True:
            flat, *last = await store.run(shard, "find", size, created, key, *terms)
            for index in range(0, len(flat), 2):
                yield Place(int(flat[index + 1]), flat[index].decode())
            if not last:
                return
            key, created = last

    return newest_first([of_partition(shard) for shard in store.namespace.partitions], lambda place: place)


async def batches(
    store: Store, selection: Selection, after: Place | None = None, size: int = _BATCH
) -> AsyncGenerator[list[Row]]:
    """Each is looked at just before it is given out, so it holds none that has left the selection meanwhile."""
    matches, keys = matcher(selection), []
    if (named := selection.named()) is None:
        candidates = places(store, selection, after, size)
    else:
        candidates = _named_places(store, named, after)
    async for place in candidates:
        keys.append(place.key)
        if len(keys) == size:
            yield list(filter(matches, await describe(store, keys)))
            keys = []
    yield list(filter(matches, await describe(store, keys)))


async def _named_places(store: Store, keys: Iterable[str], after: Place | None) -> AsyncGenerator[Place]:
    for row in await describe(store, keys):
        if after is None or row.place < after:
            yield row.place


async def page(store: Store, selection: Selection, after: Place | None, limit: int) -> ConversationPage:
    rows: list[Row] = []
    async for batch in batches(store, selection, after, max(limit + 1, _BATCH * bool(selection.reason))):
        rows += batch
        if len(rows) > limit:
            break
    cursor = str(rows[limit - 1].place) if len(rows) > limit else None
    return ConversationPage([row.summary() for row in rows[:limit]], cursor)


async def change_each(
    store: Store,
    selection: Selection,
    dry_run: bool,
    applies: Callable[[Row], bool],
    change: Callable[[Row], Awaitable[bool]],
    at_once: int = _BATCH,
) -> Report:
    report = Report(dry_run=dry_run)

    async def visit(row: Row) -> bool:
        return applies(row) and (dry_run or await change(row))

    async for batch in batches(store, selection, size=at_once):
        for row, changed in zip(batch, await together(map(visit, batch)), strict=True):
            report.add(row.key, changed)
    return report
