"""Copying a conversation up to the end of a turn. The copy may live in another partition, so it goes through us."""

import secrets
from collections.abc import AsyncIterator
from contextlib import suppress

from turnfleet_broker import records
from turnfleet_broker.client.connections import Connections
from turnfleet_broker.errors import Conflict, NotFound, Overloaded, TurnfleetError, Unavailable
from turnfleet_broker.keys import split_key
from turnfleet_broker.records import START, decode_entries, encode

MEMORY_FULL = "Redis has used 80% of its maxmemory; the rest is kept for turns already accepted"
_ENTRIES_PER_SCRIPT = 200


async def fork(connections: Connections, source: str, target: str, turn: str | None, context: bytes) -> None:
    ticket, copied, handed_over = secrets.token_hex(12), START, False

    async def step(*arguments: str | bytes) -> None:
        match await connections.run("fork", target, ticket, *arguments):
            case b"exists":
                raise Conflict(f"conversation {split_key(target)[1]!r} exists already")
            case b"memory_full":
                raise Overloaded(MEMORY_FULL)
            case b"lost":
                raise Unavailable("the copy was lost before it was complete; nothing was stored")

    stored_context, *inherited = await connections.run("context", source)
    try:
        async for flat in _whole_turns(connections, source, turn):
            await step("copy", copied, *flat)
            copied = flat[-2].decode()
            for entry in decode_entries(flat):
                if isinstance(entry.record, records.HandedOver | records.HandedBack):
                    handed_over = isinstance(entry.record, records.HandedOver)
        # No person has the copy, and the model must be told so.
        added = [records.Forked(split_key(source)[1]), *[records.HandedBack("", "")] * handed_over]
        await step("finish", copied, context or stored_context, *inherited, *map(encode, added))
    except (Conflict, NotFound, Overloaded):
        with suppress(TurnfleetError):  # then it expires
            await step("abandon")
        raise


async def _whole_turns(connections: Connections, key: str, last_turn: str | None) -> AsyncIterator[list[bytes]]:
    """The log in pieces, up to the first point after that turn, or the last point of all, at which none is running."""
    tail, running, reached, any_ended = START, "", False, False
    held: list[bytes] = []
    while True:
        verdict, *page = await connections.run("read", key, "", tail, "")
        if not page:
            raise NotFound(f"there is no conversation {split_key(key)[1]!r}")
        flat, whole = page[1], 0
        for index, entry in enumerate(decode_entries(flat), 1):
            tail = entry.id
            if isinstance(entry.record, records.TurnStarted):
                running = entry.record.turn
            elif isinstance(entry.record, records.TurnEnded):
                reached |= entry.record.turn == last_turn
                running = "" if entry.record.turn == running else running
                whole = whole if running else 2 * index
                if reached and not running:
                    break
        if whole:
            any_ended, held = True, held + flat[:whole]
            for first in range(0, len(held), 2 * _ENTRIES_PER_SCRIPT):
                yield held[first : first + 2 * _ENTRIES_PER_SCRIPT]
            held = []
        held += flat[whole:]
        if (reached and not running) or (verdict == b"all" and any_ended and last_turn is None):
            return
        if verdict == b"all":
            # Not asked at the outset, since a fork knows the turns that it has inherited only from its log.
            if last_turn and len(await connections.run("locate", key, last_turn)) < 3:
                raise NotFound(f"there is no turn {last_turn!r} in conversation {split_key(key)[1]!r}")
            raise Conflict("a conversation can be forked only at a turn that has ended")
