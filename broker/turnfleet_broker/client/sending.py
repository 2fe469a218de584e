"""Putting a turn into its conversation's inbox."""

import math
from collections.abc import Sequence

from turnfleet_broker.client.connections import Connections
from turnfleet_broker.client.envelope import Envelope
from turnfleet_broker.client.fork import MEMORY_FULL
from turnfleet_broker.client.turn import Turn
from turnfleet_broker.errors import Conflict, InvalidRequest, Overloaded
from turnfleet_broker.records import TurnStarted

_OFFERED_AS = {"model": "model", "effort": "effort", "tool": "agent"}


async def enqueue(
    connections: Connections,
    key: str,
    record: TurnStarted,
    when_busy: str = "queue",
    retention: bytes = b"",
    context: bytes = b"",
    history: Sequence[bytes] = (),
    labels: Sequence[str] = (),
    reply_to: str = "",
    receipt: str = "",
) -> Turn:
    settings, envelope = connections.settings, bytes(Envelope(record, retention, context))
    most = settings.max_queued if record.priority == "interactive" else settings.max_queued_background
    share = math.ceil(most / len((await connections.namespace()).partitions))
    limits = settings.max_queued_per_conversation, share
    terms = " ".join([f"agent:{record.agent}", *labels]) if record.agent else ""
    verdict, *tail = await connections.run(
        "send", key, envelope, record.agent, when_busy, *limits, terms, reply_to, receipt, *history
    )
    match verdict:
        case b"conversation_full":
            raise Overloaded(f"the conversation already has {settings.max_queued_per_conversation} turns waiting")
        case b"namespace_full":
            raise Overloaded(f"the queue of {record.priority} turns is full (its limit is {most})")
        case b"memory_full":
            raise Overloaded(MEMORY_FULL)
        case b"too_many_labels":
            raise InvalidRequest(f"a conversation can have at most {tail[0]} labels")
        case b"exists":
            raise Conflict("only a new conversation can be given a starting history")
        case b"busy":
            raise Conflict("the conversation is busy with another turn")
        case b"not_handed_over":
            raise Conflict("a person can speak only in a conversation that has been handed over")
    return Turn(connections, key, record.turn, tail[0].decode() if tail else None)


async def check_allowed(connections: Connections, agent: str | None, wishes: list[tuple[str, str]]) -> None:
    """As far as workers have registered what they allow. The coordinator has the last word."""
    shared = (await connections.namespace()).shared
    offers = [each.decode().split(" ", 2) for each in await shared.run("offered", timeout=connections.timeout)]
    for kind, name in wishes if any(words[0] == "agent" for words in offers) else ():
        listed = (words for words in offers if words[0] == _OFFERED_AS[kind] and len(words) == 3)
        allowed = sorted({words[2] for words in listed if agent in (None, words[1])})
        if name not in allowed:
            raise InvalidRequest(f"the {kind} {name!r} is not allowed; these are: {', '.join(allowed) or 'none'}")
