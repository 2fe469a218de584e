"""JSON and ids, as they travel."""

import json
import secrets
from typing import Any, TypeAlias

import msgspec

Json: TypeAlias = dict[str, Any]


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # A script may send a lone surrogate on purpose; only an escape can carry it.
        return json.dumps(value).encode()


def new_id(prefix: str) -> str:
    # Random rather than counted: a conversation may outlive one server and go on with the next.
    return f"{prefix}_{secrets.token_hex(12)}"
