"""Writing conversations as lines. Each is as it stood at one moment."""

from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any, Self

import msgspec
from msgspec import Raw, Struct

from turnfleet_broker.client.admin.archive import (
    MAX_LINE_BYTES,
    NO_CONTEXT,
    VERSION,
    Asset,
    Call,
    Line,
    Member,
    Queued,
    is_portable,
)
from turnfleet_broker.client.admin.finding import Row, batches, describe
from turnfleet_broker.client.admin.selection import Selection, labels_of, values_of
from turnfleet_broker.client.admin.status import workers
from turnfleet_broker.client.admin.store import Store, is_errand, together
from turnfleet_broker.client.envelope import Envelope
from turnfleet_broker.errors import NotFound, TurnfleetError
from turnfleet_broker.keys import split_key
from turnfleet_broker.records import START, Corrupt, decode_record, encode, number_of

_AT_ONCE = 32
_ENTRIES_AT_ONCE = 2000
"""Short conversations share their round trips, and a long one is in memory alone."""
_CORRUPT = encode(Corrupt())


class _Stored(Struct):
    """One member, as `export.lua` gives it."""

    key: str
    state: dict[str, str]
    inbox: list[Envelope]
    calls: list[Call]
    approvals: list[int]
    assets: dict[str, Asset]
    subagents: list[str]
    paused: bool
    timer: int | None
    expiry: int | None

    @classmethod
    def of(cls, answer: list[Any]) -> Self:
        key, state, inbox, calls, asks, assets, children, paused, *times = answer
        owned = (value.decode().split(" ", 1) for value in assets[1::2])
        return cls(
            key.decode(),
            {field.decode(): value.decode() for field, value in state},
            _readable(inbox),
            sorted((_call(*each) for each in calls), key=lambda call: call.id),
            sorted(int(listing.rpartition(b" ")[2]) for listing in asks),
            {
                name.decode(): Asset(pool=pool, value=value)
                for name, (pool, value) in zip(assets[::2], owned, strict=True)
            },
            [child for child in map(bytes.decode, children) if not is_errand(child)],
            bool(paused),
            *(None if time is None else int(float(time)) for time in times),
        )

    @property
    def unfinished(self) -> bool:
        return bool(self.state.get("turn") or self.inbox)

    @property
    def may_go_on(self) -> bool:
        """With no word from a person or a caller."""
        phase = self.state.get("phase", "")
        if phase == "running" or any(call.route == "pool" and (call.running or not self.paused) for call in self.calls):
            return True
        return self.unfinished and not (self.paused or (not phase and (self.approvals or self.calls)))


def _readable(inbox: list[bytes]) -> list[Envelope]:
    """A coordinator would skip the others too."""
    envelopes = []
    for stored in inbox:
        with suppress(ValueError):
            envelopes.append(Envelope.parse(stored))
    return envelopes


def _call(stored: bytes | str, record: bytes = b"") -> Call:
    call = msgspec.json.decode(stored)
    fields = {name: call[name] for name in Call.__struct_fields__ if name in call}
    fields["route"] = "pool" if "pool" in call else "subagent" if "child" in call else "caller"
    fields["started"] = bool(call.get("started"))
    return msgspec.json.decode(encode({**fields, "record": Raw(record or b"null")}), type=Call)


async def export(store: Store, selection: Selection, with_context: bool) -> AsyncGenerator[bytes]:
    async for batch in batches(store, selection):
        live = any(worker.alive and worker.role != "jobs" for worker in (await workers(store))[0])
        for rows in _groups(batch):
            for line in await together(_line(store, row, with_context, live) for row in rows):
                if line:
                    yield line


def _groups(rows: list[Row]) -> list[list[Row]]:
    groups: list[list[Row]] = []
    entries = 0
    for row in rows:
        entries += number_of(row.tail)
        if not groups or entries > _ENTRIES_AT_ONCE or len(groups[-1]) == _AT_ONCE:
            groups.append([])
            entries = number_of(row.tail)
        groups[-1].append(row)
    return groups


async def _line(store: Store, row: Row, with_context: bool, live: bool) -> bytes:
    """Empty if it has been deleted meanwhile."""
    key, (tenant, conversation) = row.key, split_key(row.key)
    try:
        family = await _family(store, key)
        members = {each.key: await _member(store, each, with_context) for each in family}
    except NotFound:
        if any(now.created == row.created for now in await describe(store, [key])):
            raise TurnfleetError(
                f"conversation {conversation!r} of tenant {tenant!r} is damaged: Redis lacks some of its log. "
                "Delete it, or leave it out of the selection"
            ) from None
        return b""
    root = family[0]
    terms = root.state.get("terms", "").split()
    line = Line(
        version=VERSION,
        tenant=tenant,
        id=conversation,
        with_context=with_context,
        agents=values_of("agent", terms),
        labels=labels_of(terms),
        paused=bool(root.state.get("paused")) or (root.paused and root.unfinished),
        in_flight=live and any(each.may_go_on for each in family),
        assets=root.assets if with_context else {},
        conversation=members.pop(key),
        subagents={each.partition("/")[2]: members[each] for each in sorted(members)},
    )
    # In JSON a line break can only be spacing, such as a model may have put into a call's input.
    encoded = encode(line).replace(b"\n", b" ").replace(b"\r", b" ")
    if len(encoded) > MAX_LINE_BYTES:
        raise TurnfleetError(f"conversation {conversation!r} is over the limit of {MAX_LINE_BYTES >> 30} GB a line")
    return encoded + b"\n"


async def _family(store: Store, key: str) -> list[_Stored]:
    """Sub-agents that have finished change no more, so they can be read afterwards."""
    family: dict[str, _Stored] = {}
    wanted = [key]
    for each in wanted:
        if each not in family:
            if not (found := list(map(_Stored.of, await store.on(each, "export")))):
                raise NotFound(each)
            family |= {member.key: member for member in found}
            wanted += (child for member in found for child in member.subagents)
    return list(family.values())


async def _member(store: Store, stored: _Stored, with_context: bool) -> Member:
    state, prefix = stored.state, f"{store.namespace.settings.namespace}:"
    # A stream for a reply is named within its namespace.
    fields = {field: value.removeprefix(prefix * field.startswith("reply:")) for field, value in sorted(state.items())}
    return Member(
        created_ms=int(state["created"]),
        number=int(state["number"]),
        state={field: value for field, value in fields.items() if is_portable(field, value)},
        context=_context(state.get("context", "").encode(), with_context),
        queued=[
            Queued(
                record=each.record, retention_ms=each.retention.decode(), context=_context(each.context, with_context)
            )
            for each in stored.inbox
        ],
        calls=stored.calls,
        late=[_call(value) for field, value in fields.items() if field.startswith("late:") and value.startswith("{")],
        approvals=stored.approvals,
        idle_at_ms=None if stored.unfinished else stored.timer,
        expires_at_ms=stored.expiry,
        log=await _log(store, stored.key, state["tail"]),
    )


def _context(stored: bytes, with_context: bool) -> Raw:
    return Raw(stored) if stored and with_context else NO_CONTEXT


async def _log(store: Store, key: str, tail: str) -> list[tuple[str, Raw]]:
    log, after = [], START
    while after != tail:
        flat, _ = await store.log_page(key, after)
        if not flat:  # a namesake has taken its place
            raise NotFound(key)
        for index in range(0, len(flat), 2):
            after, record = flat[index].decode(), flat[index + 1]
            log.append((after, Raw(_CORRUPT if isinstance(decode_record(record), Corrupt) else record)))
            if after == tail:
                break
    return log
