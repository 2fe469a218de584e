"""A caller's answers: the results of caller tools, and what running tools have asked for."""

import hashlib

from turnfleet_broker.client.connections import Connections
from turnfleet_broker.content import MAX_INPUT_BYTES, clean_text
from turnfleet_broker.errors import Conflict, InvalidRequest, NotFound, TooLarge
from turnfleet_broker.keys import resolve, split_key
from turnfleet_broker.records import encode

_MAX_ANSWER_BYTES = 1 << 20


async def respond(connections: Connections, key: str, request_id: str, value: object, is_error: bool) -> None:
    key, own_id = resolve(key, request_id)
    is_question = "#" in own_id
    try:
        content = encode(value) if is_question else encode(_as_text(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRequest(f"the answer cannot be written as JSON: {error}") from None
    if is_question and not content.startswith((b"{", b"null")):
        raise InvalidRequest("the answer to a tool's question must be a mapping, or None to decline")
    if len(content) > (most := _MAX_ANSWER_BYTES if is_question else MAX_INPUT_BYTES):
        raise TooLarge(f"the answer is over {most >> 20} MB")
    outcome = "error" if is_error else "ok"
    digest = hashlib.blake2b(content, digest_size=12, person=outcome.encode()).hexdigest()
    match await connections.run("respond", key, own_id, outcome, content, digest):
        case b"unknown":
            raise NotFound(f"nothing waits for {request_id!r} in conversation {split_key(key)[1]!r}")
        case b"conflict":
            raise Conflict(f"{request_id!r} has already had another answer")


def _as_text(value: object) -> str:
    text = clean_text(value) if isinstance(value, str) else "" if value is None else encode(value).decode()
    return text if text.strip() else "(no output)"
