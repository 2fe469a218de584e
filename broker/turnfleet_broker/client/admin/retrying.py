"""Another go at a turn that failed. It is a new turn, which goes on from what the failed one had done."""

import hashlib

from msgspec import Raw
from msgspec.structs import replace

from turnfleet_broker import records
from turnfleet_broker.client.admin.finding import Row
from turnfleet_broker.client.admin.store import Store
from turnfleet_broker.client.envelope import Envelope
from turnfleet_broker.client.fork import MEMORY_FULL
from turnfleet_broker.content import encode_input
from turnfleet_broker.errors import NotFound, Overloaded
from turnfleet_broker.records import Entry, TurnStarted, decode_entries, encode, number_of

_RETRIED = "[An operator has retried the last request, which had failed.]"
_GO_ON = (
    "[The last request failed before it was finished. Go on from where it stopped. Calls that have a result have "
    "happened, and those whose outcome is unknown may have: do not make any that changes something again.]"
)


async def retry(store: Store, row: Row) -> bool:
    try:
        entries = await _up_to_first_reply(store, row)
    except NotFound:
        return False
    if not entries or not isinstance(failed := entries[0].record, TurnStarted):
        return False
    # Named after the conversation's last entry, so that two operators make one turn.
    again = replace(failed, turn=hashlib.blake2b(f"retry {row.tail}".encode(), digest_size=12).hexdigest())
    # Sent again, the request would come after a message that has steered it, and overrule that.
    if any(isinstance(entry.record, records.Replied | records.TurnJoined) for entry in entries):
        turn, edit = _going_on(again, entries), b""
    else:  # without a reply there was no write; but the model must not see the request or its hidden messages twice
        began = number_of(entries[0].id)
        turn, edit = replace(again, hidden=()), encode(records.Edited("retry", (records.Span(began, began),)))
    verdict = await store.on(row.key, "retry", row.created, row.last_turn, bytes(Envelope(turn)), edit, durable=True)
    if verdict == b"memory_full":
        raise Overloaded(MEMORY_FULL)
    return bool(verdict == b"accepted")


def _going_on(failed: TurnStarted, entries: list[Entry]) -> TurnStarted:
    """On the same terms: a turn that was read-only, or had only some tools, must stay so."""
    turn = replace(failed, content=Raw(encode_input(_RETRIED)), hidden=(_GO_ON,))
    for command in (entry.record for entry in entries if isinstance(entry.record, records.Commanded)):
        turn = replace(turn, model=command.model or turn.model, effort=command.effort or turn.effort)
        if command.tools is not None:
            turn = replace(
                turn, tools=tuple(name for name in command.tools if turn.tools is None or name in turn.tools)
            )
    return turn


async def _up_to_first_reply(store: Store, row: Row) -> list[Entry]:
    """Of the last turn: its start, its command, what joined it and its first reply, as far as it has them."""
    found = await store.on(row.key, "locate", row.last_turn)
    if len(found) < 4:
        return []
    entries, after, more = [], found[2].decode(), True
    while more:
        flat, more = await store.log_page(row.key, after)
        for entry in decode_entries(flat):
            after = entry.id
            if isinstance(entry.record, TurnStarted | records.Commanded | records.TurnJoined | records.Replied):
                entries.append(entry)
            if isinstance(entry.record, records.Replied):
                return entries
    return entries
