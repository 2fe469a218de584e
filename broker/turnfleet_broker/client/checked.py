"""A caller's arguments, in the form in which they are stored. Each function raises `InvalidRequest`."""

import hashlib
import math
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from turnfleet_broker import keys
from turnfleet_broker.attachments import Attachment, attachment_blocks
from turnfleet_broker.client.cursor import Cursor
from turnfleet_broker.content import clean_text, encode_input
from turnfleet_broker.errors import InvalidRequest, TooLarge
from turnfleet_broker.records import encode

MAX_CONTEXT_BYTES = 64 << 10
MAX_REMARK = 10_000
MAX_LABELS = 32


def cursor(text: str | None) -> Cursor:
    return Cursor() if text is None else Cursor.parse(text)


def content(input: str | Sequence[Mapping[str, Any]], attachments: Sequence[Attachment]) -> bytes:
    if not attachments:
        return encode_input(input)
    typed = [{"type": "text", "text": input}] * bool(input.strip()) if isinstance(input, str) else input
    return encode_input([*attachment_blocks(attachments), *typed])


def remark(text: str) -> str:
    if not isinstance(text, str) or len(text) > MAX_REMARK:
        raise InvalidRequest(f"expected text of at most {MAX_REMARK} characters, not {text!r:.40}")
    return clean_text(text)


def turn_id(idempotency_key: str | None) -> str:
    if idempotency_key is None:
        return secrets.token_hex(12)
    return hashlib.blake2b(keys.checked_id(idempotency_key, "an idempotency key"), digest_size=12).hexdigest()


def retention_ms(retention: float | None) -> bytes:
    if retention is None:
        return b""
    if not isinstance(retention, int | float) or not 0 < retention < 1e10:
        raise InvalidRequest(f"retention must be a positive number of seconds, not {retention!r:.40}")
    return b"%d" % math.ceil(retention * 1000)


def context(given: Mapping[str, Any] | None) -> bytes:
    if given is None:
        return b""
    try:
        encoded = encode({**given})
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRequest(
            f"context must be a mapping that can be written as JSON ({type(error).__name__})"
        ) from None
    if len(encoded) > MAX_CONTEXT_BYTES:
        raise TooLarge(f"context has {len(encoded)} bytes as JSON; the limit is {MAX_CONTEXT_BYTES}")
    return encoded


def labels(given: Mapping[str, str] | None) -> list[str]:
    if given is None:
        return []
    if not isinstance(given, Mapping) or len(given) > MAX_LABELS:
        raise InvalidRequest(f"labels must be a mapping of at most {MAX_LABELS} names to texts")
    return [keys.label_term(name, value) for name, value in given.items()]


def choice(name: str, value: str, literal: Any) -> None:
    if value not in literal.__args__:
        raise InvalidRequest(f"{name} must be one of {', '.join(literal.__args__)}, not {value!r:.40}")


def hidden(texts: Sequence[str]) -> tuple[str, ...]:
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise InvalidRequest("hidden must be a list of texts")
    if texts:
        encode_input([{"type": "text", "text": text} for text in texts])
    return tuple(texts)


def wishes(model: str | None, effort: str | None, tools: Sequence[str] | None) -> list[tuple[str, str]]:
    """What the caller wants in place of the agent's own, each with its kind."""
    if isinstance(tools, str):
        raise InvalidRequest("tools must be a list of names")
    wanted = [(kind, name) for kind, name in (("model", model), ("effort", effort)) if name is not None]
    wanted += (("tool", name) for name in tools or ())
    for kind, name in wanted:
        keys.checked_id(name, f"the {kind}")
    return wanted
