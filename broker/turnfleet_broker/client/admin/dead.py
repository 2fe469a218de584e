"""Dead letters: work that was given up. Each partition keeps its own."""

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import AnyStr

import msgspec

from turnfleet_broker import keys
from turnfleet_broker.client.admin.finding import describe
from turnfleet_broker.client.admin.reports import DeadLetter, DeadLetterPage, Report
from turnfleet_broker.client.admin.selection import MAX_IDS, Selection, tenant_term
from turnfleet_broker.client.admin.store import Store, newest_first, together
from turnfleet_broker.errors import InvalidRequest, NotFound

_INTAKE = "intake"
_SHOWN_CHARACTERS = 200
_SHOWN = {"agent", "input", "content", "conversation", "tenant", "labels", "reply_to", "kind", "entry", "webhook"}
"""Any other field may hold a secret, such as `context` under a misspelt name."""

Place = tuple[int, int, int]
"""The two parts of a letter's id in its stream, and the partition."""


def parse_id(text: str) -> Place:
    if not isinstance(text, str) or not (parts := re.fullmatch(r"([0-9]{1,15})-([0-9]{1,15})-([0-9]{1,3})", text)):
        raise InvalidRequest(f"{text!r:.80} is not the id of a dead letter")
    return int(parts[1]), int(parts[2]), int(parts[3])


class _Letter:
    def __init__(self, partition: int, entry: bytes, flat: list[bytes]) -> None:
        self.partition, self.entry = partition, entry.decode()
        self.id = f"{self.entry}-{partition}"
        self.place = parse_id(self.id)
        self._stored = {name.decode(): value.decode(errors="replace") for name, value in _pairs(flat)}
        self.stream, self.reason = self._stored.get("stream", ""), self._stored.get("reason", "")
        self.key = (self._stored.get("conversation") or self._stored.get("errand", "")).partition("/")[0]
        self.is_a_callers = self.stream == _INTAKE or bool(self._stored.get("conversation"))
        self.retryable = bool(self._stored.get("fields") or self._stored.get("discard"))

    @cached_property
    def words(self) -> list[str]:
        """Of the entry that was given up."""
        return msgspec.json.decode(self._stored.get("fields") or "[]", type=list[str])

    def terms(self) -> set[str]:
        """What it says of itself, though no conversation may have come of it."""
        terms, said = set(), _pairs(self.words) if self.stream == _INTAKE else []
        if self.key or said:
            terms.add(tenant_term(keys.split_key(self.key)[0] if self.key else dict(said).get("tenant", "default")))
        for name, value in said:
            if name == "agent":
                terms.add(f"agent:{value}")
            elif name == "labels":
                terms |= _label_terms(value)
        return terms

    def shown(self) -> DeadLetter:
        tenant, conversation = keys.split_key(self.key)
        fields = {
            name[:_SHOWN_CHARACTERS]: value[:_SHOWN_CHARACTERS] if name in _SHOWN else "..."
            for name, value in _pairs(self.words)
            if name != "context"
        }
        return DeadLetter(
            id=self.id,
            at=self.place[0] / 1000,
            stream=self.stream,
            tenant=tenant,
            conversation=conversation,
            reason=self.reason,
            fields=fields,
            retryable=self.retryable,
        )


def _pairs(flat: Sequence[AnyStr]) -> list[tuple[AnyStr, AnyStr]]:
    return list(zip(flat[::2], flat[1::2], strict=True))


def _label_terms(text: str) -> set[str]:
    """The entry may have been rejected for one of these, and the others still name it."""
    terms = set()
    with suppress(ValueError, RecursionError):
        for name, value in msgspec.json.decode(text, type=dict[str, object]).items():
            with suppress(InvalidRequest):
                terms.add(keys.label_term(name, str(value)))
    return terms


async def _selected(store: Store, selection: Selection, letters: list[_Letter]) -> list[_Letter]:
    """A reason is looked for in the letter's own. The rest may be true of the letter or of its conversation."""
    wanted, named = selection.terms(), selection.named()
    letters = [
        each for each in letters if selection.admits_reason(each.reason) and (named is None or each.key in named)
    ]
    rows = {row.key: row for row in await describe(store, {each.key for each in letters if each.key})}
    return [
        letter
        for letter, row in ((each, rows.get(each.key)) for each in letters)
        if wanted <= letter.terms() | (row.terms if row else set()) and selection.state in (None, row and row.state)
    ]


async def _read(store: Store, partition: int, newest: str, oldest: str = "-") -> list[_Letter]:
    found = await store.run(store.namespace.partitions[partition], "dead_list", newest, oldest)
    return [_Letter(partition, *each) for each in found]


async def _pages(
    store: Store, selection: Selection, partition: int, newest: str = "+"
) -> AsyncGenerator[list[_Letter]]:
    while letters := await _read(store, partition, newest):
        yield await _selected(store, selection, letters)
        newest = f"({letters[-1].entry}"


async def _all_pages(store: Store, selection: Selection) -> AsyncGenerator[list[_Letter]]:
    for partition in range(len(store.namespace.partitions)):
        async for letters in _pages(store, selection, partition):
            yield letters


async def page(store: Store, selection: Selection, after: Place | None, limit: int) -> DeadLetterPage:
    async def of_partition(partition: int) -> AsyncGenerator[_Letter]:
        async for letters in _pages(store, selection, partition, f"{after[0]}-{after[1]}" if after else "+"):
            for letter in letters:
                if after is None or letter.place < after:
                    yield letter

    shown: list[DeadLetter] = []
    sources = list(map(of_partition, range(len(store.namespace.partitions))))
    async for letter in newest_first(sources, lambda letter: letter.place):
        if len(shown) == limit:
            return DeadLetterPage(shown, shown[-1].id)
        shown.append(letter.shown())
    return DeadLetterPage(shown, None)


async def retry(store: Store, selection: Selection, ids: Sequence[str] | None, dry_run: bool) -> Report:
    """Oldest first, so that a conversation's inputs keep their order. A letter that comes back is not taken again."""
    report = Report(dry_run=dry_run)
    if ids is None:
        places = [letter.place async for letters in _all_pages(store, selection) for letter in letters]
    else:
        places = await _named(store, selection, ids)
    for place in sorted(places):
        for letter in await _at(store, place):
            if letter.retryable and not dry_run:
                await _put_back(store, letter)
            report.add(letter.key, letter.retryable)
    if report.skipped:
        report.notes.append(f"{report.skipped} hold nothing that could be run again.")
    return report


async def _named(store: Store, selection: Selection, ids: Sequence[str]) -> list[Place]:
    if isinstance(ids, str) or len(ids) > MAX_IDS:
        raise InvalidRequest(f"ids must be a list of at most {MAX_IDS}")
    places = {parse_id(id): id for id in ids}
    for place, id in places.items():
        if not await _selected(store, selection, await _at(store, place)):
            raise NotFound(f"there is no dead letter {id}; none was retried")
    return list(places)


async def _at(store: Store, place: Place) -> list[_Letter]:
    entry = f"{place[0]}-{place[1]}"
    return await _read(store, place[2], entry, entry) if place[2] < len(store.namespace.partitions) else []


async def _put_back(store: Store, letter: _Letter) -> None:
    if letter.stream == _INTAKE:  # which is in another slot, so the id keeps a repeat from adding it twice
        await store.run(store.namespace.intake, "intake_submit", letter.id, *letter.words, durable=True)
    await _take(store, letter, run_again=letter.stream != _INTAKE)


async def _take(store: Store, letter: _Letter, run_again: bool = False) -> None:
    shard = store.namespace.partitions[letter.partition]
    await store.run(shard, "dead_take", letter.entry, int(run_again), durable=True)


async def erase(store: Store, selection: Selection, dry_run: bool) -> int:
    """Also those of which no conversation came. A discard's letter stays: it is all that can still erase its asset."""
    count = 0
    if selection.state is None and selection.reason is None:
        async for letters in _all_pages(store, selection):
            erased = [letter for letter in letters if letter.is_a_callers]
            count += len(erased)
            await together(_take(store, letter) for letter in erased if not dry_run)
    return count
