"""From the bytes of an export to lines that are safe to store. Nothing in the file is trusted."""

import codecs
import re
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from turnfleet_broker import keys, records
from turnfleet_broker.client import checked
from turnfleet_broker.client.admin.archive import MAX_LINE_BYTES, VERSION, WORD, Line, Member, is_portable
from turnfleet_broker.errors import InvalidRequest
from turnfleet_broker.records import START, Record, number_of

Source = Iterable[bytes] | AsyncIterable[bytes]

_MAX_TERMS = 200


class _Versioned(Struct):
    version: Any = None


class _Block(Struct):
    type: str


_decode_line = msgspec.json.Decoder(Line).decode
_decode_record = msgspec.json.Decoder(Record).decode
_BLOCKS = list[_Block]
_OBJECT = dict[str, Any]
_INSIDES: dict[type, tuple[str, Any]] = {
    **dict.fromkeys((records.TurnStarted, records.TurnJoined, records.Replied, records.Imported), ("content", _BLOCKS)),
    **dict.fromkeys((records.CallEnded, records.LateResult), ("content", str | _BLOCKS)),
    **dict.fromkeys((records.CallStarted, records.ApprovalRequested), ("input", _OBJECT)),
    records.InputRequested: ("schema", _OBJECT),
    records.Pinned: ("tools", list[_OBJECT]),
    records.Relayed: ("record", Record),
}
"""What the JSON that a record passes along has to be."""


async def numbered_lines(source: Source) -> AsyncGenerator[tuple[int, bytes]]:
    """Those that are not blank. A byte order mark may begin any, as files get joined."""
    number, pending = 1, bytearray()
    async for chunk in _ending_in_newline(source):
        if not isinstance(chunk, bytes | bytearray):
            raise InvalidRequest("an import reads chunks of bytes; open the file with 'rb'")
        for index, part in enumerate(chunk.split(b"\n")):
            if index:
                if text := bytes(pending).removeprefix(codecs.BOM_UTF8).strip():
                    yield number, text
                number, pending = number + 1, bytearray()
            pending += part
            if len(pending) > MAX_LINE_BYTES:
                raise InvalidRequest(f"line {number}: it is longer than {MAX_LINE_BYTES >> 30} GB")


async def _ending_in_newline(source: Source) -> AsyncGenerator[bytes]:
    if isinstance(source, AsyncIterable):
        async for chunk in source:
            yield chunk
    else:
        for chunk in source:
            yield chunk
    yield b"\n"


def parse(number: int, text: bytes, tenant: str | None) -> Line:
    try:
        text.decode()
        line = _line(text)
        _require(tenant in (None, line.tenant), f"it is of tenant {line.tenant!r:.80}, not of {tenant!r}")
        _require(len(terms_of(line)) <= _MAX_TERMS, f"it has more than {_MAX_TERMS} labels and agents")
        _require(line.with_context or not line.assets, "it has assets, though it is without context")
        members = line.members()
        for key, member in members.items():
            _check_member(key, member, members)
    except UnicodeError:
        raise InvalidRequest(f"line {number}: it is not UTF-8; save the file in that encoding") from None
    except RecursionError:
        raise InvalidRequest(f"line {number}: it is nested too deeply") from None
    except ValueError as error:
        raise InvalidRequest(f"line {number}: {error!s:.400}") from None
    return line


def terms_of(line: Line) -> list[str]:
    labels = [keys.label_term(name, value) for name, values in line.labels.items() for value in values]
    return [*(f"agent:{agent}" for agent in line.agents), *labels]


def _line(text: bytes) -> Line:
    try:
        return _decode_line(text)
    except msgspec.ValidationError:
        version = msgspec.json.decode(text, type=_Versioned).version
        _require(version is not None, "it has no version, so it is not from an export")
        _require(version == VERSION, f"it is of version {version!r:.20}, and this release reads version {VERSION}")
        raise


def _check_member(key: str, member: Member, members: dict[str, Member]) -> None:
    parent, path = key.rpartition("/")[0], key.partition("/")[2]
    try:
        _require(not path or parent in members, "its parent is missing")
        _require(not (path and (member.queued or member.expires_at_ms or member.idle_at_ms)), "it cannot rest or queue")
        logged = _read_log(member)
        _check_turns(member, logged)
        _check_calls(key, member, members)
        asked = {number_of(id) for id, record in logged.items() if isinstance(record, records.ApprovalRequested)}
        _require(asked.issuperset(member.approvals), "it waits for an approval that its log does not ask for")
        member.context = _context(member.context)
        for queued in member.queued:
            queued.context = _context(queued.context)
    except ValueError as error:
        raise ValueError(f"sub-agent {path}: {error}" if path else error) from None


def _read_log(member: Member) -> dict[str, Record]:
    logged: dict[str, Record] = {}
    last = 0
    for id, stored in member.log:
        _require(last < number_of(id) <= member.number, f"log entry {id} is out of order")
        last = number_of(id)
        try:
            logged[id] = _whole(_decode_record(stored))
        except ValueError as error:
            raise ValueError(f"log entry {id}: {error}") from None
    return logged


def _whole(record: Record) -> Record:
    if inside := _INSIDES.get(type(record)):
        msgspec.json.decode(getattr(record, inside[0]), type=inside[1])
    if isinstance(record, records.TurnStarted):
        _require(re.fullmatch(WORD, record.turn), f"{record.turn!r:.80} cannot be the id of a turn")
    return record


def _check_turns(member: Member, logged: dict[str, Record]) -> None:
    state, open_turns = member.state, set()
    for field, value in state.items():
        _require(is_portable(field, value), f"its state cannot have {field!r:.80} with that value")
        if field.startswith("turn:"):
            span = value.split()
            _require(all(id == START or id in logged for id in span), f"{field} names an entry that its log lacks")
            open_turns |= {field.removeprefix("turn:")} if len(span) == 1 else set()
    running = [state["turn"], *state.get("joined", "").split()] if state.get("turn") else []
    _require(open_turns == set(running), "its state disagrees with itself on which turns are under way")
    if running:
        started = [each.turn for each in logged.values() if isinstance(each, records.TurnStarted)]
        ended = {each.turn for each in logged.values() if isinstance(each, records.TurnEnded)}
        damaged = records.Corrupt() in logged.values()
        in_log = started[-1:] == running[:1] and running[0] not in ended
        _require(in_log or damaged, "its state and its log disagree on the turn under way")
    _require("stream" in state or not (running or member.queued), "it has a turn, but its state has no stream")
    _require(running or not (member.calls or member.approvals or "joined" in state), "it has calls, but no turn")
    waiting = [f"turn:{queued.record.turn}" for queued in member.queued if _whole(queued.record)]
    _require(len(set(waiting) - state.keys()) == len(waiting), "it has a turn twice")


def _check_calls(key: str, member: Member, members: dict[str, Member]) -> None:
    _require(len({call.id for call in member.calls}) == len(member.calls), "it has a call twice")
    for call in member.calls:
        if call.route == "pool":
            fits = call.record and _whole(call.record) and (call.record.call, call.record.name) == (call.id, call.name)
            _require(call.pool and fits, f"call {call.id} lacks its pool or its record")
        elif call.route == "subagent":
            child = members.get(f"{key}/{call.id}")
            _require(child and child.state.get("turn"), f"call {call.id} waits for a sub-agent that is not at work")


def _context(given: Raw) -> Raw:
    """As `send` would store it."""
    return Raw(checked.context(msgspec.json.decode(given, type=_OBJECT))) if given else given


def _require(fact: object, fault: str) -> None:
    if not fact:
        raise ValueError(fault)
