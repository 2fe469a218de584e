"""Storing the lines of an export. A conversation's logs are staged, and then one script puts all of it in place."""

import re
import secrets
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from typing import Any

from turnfleet_broker import records
from turnfleet_broker.client.admin.archive import CALL, TOOL, Call, Line, Member
from turnfleet_broker.client.admin.reading import Source, numbered_lines, parse, terms_of
from turnfleet_broker.client.admin.reports import Report
from turnfleet_broker.client.admin.store import Store, together
from turnfleet_broker.client.connections import Connections
from turnfleet_broker.client.envelope import Envelope
from turnfleet_broker.client.fork import MEMORY_FULL
from turnfleet_broker.errors import InvalidRequest, NotFound, Overloaded, TurnfleetError, Unavailable
from turnfleet_broker.records import START, decode_record, encode, number_of
from turnfleet_broker.transcript import call_id, read_blocks

_LINES_AT_ONCE, _BYTES_AT_ONCE = 64, 4 << 20
_ENTRIES_PER_SCRIPT, _BYTES_PER_SCRIPT = 200, 1 << 20

_IN_FLIGHT = (
    "{} were still being worked on when they were exported, and arrive paused. Their open calls are reported as "
    "unknown. Resume them only if they have not gone on where they came from."
)
_NO_CONTEXT = "{} were exported without context and workspaces. Those with a turn to finish arrive paused."
_PAUSED = "{} were paused when they were exported, and stay so until they are resumed."


async def import_lines(connections: Connections, source: Source, tenant: str | None, dry_run: bool) -> Report:
    report, notes = Report(dry_run=dry_run), dict.fromkeys((_IN_FLIGHT, _NO_CONTEXT, _PAUSED), 0)
    store = None
    with suppress(NotFound):  # it is made only once there is something to put in it
        store = await Store.of(connections)

    async def is_new(line: Line) -> bool:
        if store and await store.on(line.key, "locate", ""):
            return False
        return not store or dry_run or await _restore(store, line)

    async for lines in _groups(source, tenant):
        if not (store or dry_run):
            store = await Store.of(connections, create=True)
        for line, new in zip(lines, await together(map(is_new, lines)), strict=True):
            report.add(line.key, new)
            for note, fact in (
                (_IN_FLIGHT, line.in_flight),
                (_NO_CONTEXT, not line.with_context),
                (_PAUSED, line.paused),
            ):
                notes[note] += new and fact
    report.notes += (note.format(count) for note, count in notes.items() if count)
    if not (report.count or report.skipped):
        report.notes.append("The file holds no conversation.")
    return report


async def _groups(source: Source, tenant: str | None) -> AsyncGenerator[list[Line]]:
    """No conversation is in a group twice, so its first line wins. All lines before a fault are given out."""
    group: dict[str, Line] = {}
    size, fault = 0, None
    try:
        async for number, text in numbered_lines(source):
            line = parse(number, text, tenant)
            if line.key in group or len(group) == _LINES_AT_ONCE or size > _BYTES_AT_ONCE:
                yield list(group.values())
                group, size = {}, 0
            group[line.key], size = line, size + len(text)
    except InvalidRequest as error:
        fault = error
    if group:
        yield list(group.values())
    if fault:
        raise fault


async def _restore(store: Store, line: Line) -> bool:
    ticket, members = secrets.token_hex(12), line.members()
    staged = {key: f"{ticket}.{index}" for index, key in enumerate(members)}
    plan = {
        "terms": " ".join(terms_of(line)),
        "assets": {name: f"{asset.pool} {asset.value}" for name, asset in line.assets.items()},
        "end_calls": line.in_flight or not line.with_context,
        "why": "the conversation was exported" + " while it went on elsewhere" * line.in_flight,
        "members": [_planned(store, line, key, member) | {"staged": staged[key]} for key, member in members.items()],
    }
    verdict = b"done"
    for key, after, flat in _pieces(members):
        if (verdict := await store.on(line.key, "fork", staged[key], "copy", after, *flat)) != b"done":
            break
    if (
        verdict == b"done"
        and (verdict := await store.on(line.key, "import", ticket, encode(plan), durable=True)) == b"done"
    ):
        return True
    with suppress(TurnfleetError):  # then they expire
        await together(store.on(line.key, "fork", name, "abandon") for name in staged.values())
    if verdict == b"memory_full":
        raise Overloaded(MEMORY_FULL)
    if verdict == b"lost":
        raise Unavailable(f"the copy of conversation {line.id!r} was lost before it was complete; import it again")
    return False


def _pieces(members: dict[str, Member]) -> Iterator[tuple[str, str, list[str | bytes]]]:
    """Of the logs: whose it is, the entry before it, and its ids and records."""
    for key, member in members.items():
        flat: list[str | bytes] = []
        after, size = START, 0
        for id, record in member.log:
            flat += id, bytes(record)
            size += len(record)
            if len(flat) == 2 * _ENTRIES_PER_SCRIPT or size > _BYTES_PER_SCRIPT or id == member.log[-1][0]:
                yield key, after, flat
                flat, after, size = [], id, 0


def _planned(store: Store, line: Line, key: str, member: Member) -> dict[str, Any]:
    """In the form in which Redis holds it. Numbers are text, since Lua would round them."""
    prefix = f"{store.namespace.settings.namespace}:"
    state = {field: prefix * field.startswith("reply:") + value for field, value in member.state.items()}
    state |= {f"late:{call.id}": _token(call) for call in member.late}
    state |= {"created": str(member.created_ms), "number": str(member.number)}
    state["tail"] = member.log[-1][0] if member.log else START
    if member.context:
        state["context"] = bytes(member.context).decode()
    unfinished = member.state.get("turn") or member.queued
    if member is line.conversation and (line.paused or line.in_flight or (unfinished and not line.with_context)):
        state["paused"] = "1"
    envelopes = (Envelope(each.record, each.retention_ms.encode(), bytes(each.context)) for each in member.queued)
    due = {"timers": member.idle_at_ms, "expiry": member.expires_at_ms}
    return {
        "key": key,
        "state": state,
        "inbox": [bytes(envelope).decode() for envelope in envelopes],
        "approvals": dict(_listings(key, member)),
        "calls": [_open_call(key, call, line.in_flight) for call in member.calls],
        "doubted": _undispatched(member) if line.in_flight and member.state.get("turn") else [],
        "due": {index: str(time) for index, time in due.items() if time is not None},
    }


def _listings(key: str, member: Member) -> Iterator[tuple[str, str]]:
    waiting = set(member.approvals)
    for id, stored in member.log if waiting else ():
        if number_of(id) in waiting and isinstance(asked := decode_record(bytes(stored)), records.ApprovalRequested):
            yield asked.call, f"{id.partition('-')[2]} {key} {number_of(id):012d}"


def _token(call: Call) -> str:
    """What a caller's late answer is known by."""
    return encode({"id": call.id, "name": call.name, "use_id": call.use_id, "turn": call.turn}).decode()


def _open_call(key: str, call: Call, in_flight: bool) -> dict[str, Any]:
    """As `calls.lua` describes it."""
    stored: dict[str, Any] = {"id": call.id, "name": call.name, "use_id": call.use_id, "traits": call.traits}
    if call.route == "pool":
        stored |= {"pool": call.pool, "key": call.key, "state": call.state, "schema": call.schema}
        stored |= {"guarded": call.guarded, "record": encode(call.record).decode()}
        return stored | ({"started": "exported", "running": call.running} if call.started or in_flight else {})
    stored |= {"turn": call.turn, "entry": "", "started": True, "running": True}
    return stored | (
        {"caller": True, "token": _token(call)} if call.route == "caller" else {"child": f"{key}/{call.id}"}
    )


def _undispatched(member: Member) -> list[dict[str, Any]]:
    """The rest of the turn's last reply, which may have run after the export."""
    settled = {call.id for call in member.calls}
    for _, stored in reversed(member.log):
        match record := decode_record(bytes(stored)):
            case records.CallEnded():
                settled.add(record.call)
            case records.Replied():
                uses = enumerate(block for block in read_blocks(record.content) if block.type == "tool_use")
                calls = {call_id(record.attempt, position): use for position, use in uses}
                return [
                    {"id": id, "name": use.name, "use_id": use.id, "traits": {}, "entry": "", "started": True}
                    for id, use in calls.items()
                    if id not in settled and re.fullmatch(CALL, id) and re.fullmatch(TOOL, use.name)
                ]
            case records.StepStarted() | records.TurnStarted():
                break
    return []
