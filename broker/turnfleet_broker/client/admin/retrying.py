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
from turnfleet_broker.records import Entry, TurnStarted, decode_entries, number_of

_RETRIED = "[An operator has retried the last request, which had failed.]"
_GO_ON = (
    "[The last request failed before it was finished. Go on from where it stopped. Calls that have a result have "
    "happened, and those whose outcome is unknown may have: do not make any that changes something again.]"
)


async def retry(store: Store, row: Row) -> bool:
    try:
        entries = await _entries_of_last_turn(store, row)
    except NotFound:
        return False
    if not entries or not isinstance(failed := entries[0].record, TurnStarted):
        return False
    # Named after the conversation's last entry, so that two operators make one turn.
    turn = hashlib.blake2b(f"retry {row.tail}".encode(), digest_size=12).hexdigest()
    record = _successor(replace(failed, turn=turn), entries)
    verdict = await store.on(row.key, "retry", row.created, row.last_turn, bytes(Envelope(record)), durable=True)
    if verdict == b"memory_full":
        raise Overloaded(MEMORY_FULL)
    return bool(verdict == b"accepted")


def _successor(failed: TurnStarted, entries: list[Entry]) -> TurnStarted:
    """On the same terms: a turn that was read-only, or had only some tools, must stay so."""
    logged, began = [entry.record for entry in entries], number_of(entries[0].id)
    command = next((each for each in logged if isinstance(each, records.Commanded)), None)
    if failed.compact is not None or (command and not command.prompt):  # it had asked nothing of the model
        return failed
    spans = (
        span for each in logged if isinstance(each, records.Edited) and each.stage == "set_aside" for span in each.spans
    )
    wrote = any(isinstance(each, records.CallDispatched) and not each.traits.read_only for each in logged)
    if not wrote and any(span.first <= began <= span.last for span in spans):  # the model no longer sees the input
        return failed
    going_on = replace(failed, content=Raw(encode_input(_RETRIED)), hidden=(_GO_ON,))
    if not command:
        return going_on
    tools = failed.tools
    if command.tools is not None:
        tools = tuple(name for name in command.tools if failed.tools is None or name in failed.tools)
    return replace(going_on, model=command.model or failed.model, effort=command.effort or failed.effort, tools=tools)


async def _entries_of_last_turn(store: Store, row: Row) -> list[Entry]:
    """Only those that bear on its successor, the first being its start."""
    found = await store.on(row.key, "locate", row.last_turn)
    kinds = TurnStarted | records.Commanded | records.Edited | records.CallDispatched
    entries: list[Entry] = []
    more, after = len(found) > 3, found[2].decode() if len(found) > 3 else ""
    while more:
        flat, more = await store.log_page(row.key, after)
        after = flat[-2].decode()
        entries += (entry for entry in decode_entries(flat) if isinstance(entry.record, kinds))
    return entries
