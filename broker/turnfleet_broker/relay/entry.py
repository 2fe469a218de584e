"""An intake entry: its fields, read as the arguments of `Client.send`."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from turnfleet_broker import keys
from turnfleet_broker.client import checked
from turnfleet_broker.content import MAX_INPUT_BYTES
from turnfleet_broker.errors import InvalidRequest
from turnfleet_broker.records import encode

MAX_ENTRY_BYTES = MAX_INPUT_BYTES + 2**20

_TEXT = ("agent", "input", "conversation", "tenant", "idempotency_key", "reply_to", "traceparent")
_CHOICES = ("priority", "when_busy", "mode", "model", "effort")
_JSON: dict[str, Any] = {
    "content": list[dict[str, Any]],
    "context": dict[str, Any],
    "labels": dict[str, str],
    "retention": float,
    "tools": list[str],
    "hidden": list[str],
    "history": list[dict[str, Any]],
}
FIELDS = (*_TEXT, *_CHOICES, *_JSON)


class Entry:
    """Making one never fails. `key` and `reply_to` are empty if they cannot be read, and `arguments` says why."""

    def __init__(self, namespace: str, id: bytes, size: int, words: Sequence[bytes]) -> None:
        self.id, self._size, self._words, self._namespace = id.decode(), size, words, namespace
        # Not of the id alone, which comes again if the stream is deleted and the caller chooses the ids.
        self.receipt = hashlib.blake2b(msgspec.msgpack.encode([id, words]), digest_size=12).hexdigest()
        fields = dict(zip(words[::2], words[1::2], strict=True))
        self.key = self.reply_to = self.tenant = ""
        with suppress(InvalidRequest, UnicodeError):
            self.reply_to = f"{_reply_stream(namespace, fields.get(b'reply_to', b'').decode())} {self.id}"
        with suppress(InvalidRequest, UnicodeError):
            self.tenant = fields.get(b"tenant", b"default").decode()
            turn = checked.turn_id(fields.get(b"idempotency_key", self.receipt.encode()).decode())
            self.key = keys.conversation_key(self.tenant, fields.get(b"conversation", turn.encode()).decode())

    def arguments(self) -> dict[str, Any]:
        if self._size > MAX_ENTRY_BYTES:
            raise InvalidRequest(f"the entry has {self._size:,} bytes; the limit is {MAX_ENTRY_BYTES:,}")
        given: dict[str, Any] = {}
        for word, value in zip(self._words[::2], self._words[1::2], strict=True):
            if (name := word.decode(errors="replace")) in given:
                raise InvalidRequest(f"the field {name} is given twice")
            given[name] = _read(name, value)
        if "agent" not in given:
            raise InvalidRequest("the field agent is missing")
        if ("input" in given) == ("content" in given):
            raise InvalidRequest("exactly one of the fields input and content is needed")
        if "content" in given:
            given["input"] = given.pop("content")
        if "reply_to" in given:
            _reply_stream(self._namespace, given.pop("reply_to"))
        keys.checked_id(given.pop("tenant", self.tenant), "a tenant")
        return {"idempotency_key": self.receipt, **given}

    def as_json(self) -> bytes:
        """For a dead letter. Empty if no retry could ever be accepted."""
        with suppress(UnicodeError):
            if self._size <= MAX_ENTRY_BYTES and len(self._words) <= 2 * len(FIELDS):
                return encode([word.decode() for word in self._words])
        return b""


def _read(name: str, value: bytes) -> Any:
    if name not in FIELDS:
        raise InvalidRequest(f"there is no field {name!r:.40}; the fields are: {', '.join(FIELDS)}")
    try:
        text = value.decode()
        return msgspec.json.decode(text, type=_JSON[name]) if name in _JSON else text
    except UnicodeError:
        raise InvalidRequest(f"the field {name} is not UTF-8") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidRequest(f"the field {name} is not the JSON that it should be: {error}") from None


def _reply_stream(namespace: str, name: str) -> str:
    """Every key of ours but the intake has a brace, and no namespace has a colon."""
    if name == keys.intake_key(namespace) or not re.fullmatch(rf"{re.escape(namespace)}:[\w.:-]{{1,128}}", name, re.A):
        raise InvalidRequest(
            f"reply_to must be {namespace}:NAME, where NAME is 1 to 128 letters, digits, '_', '.', ':' or '-' "
            f"and is not 'intake'; it is {name!r:.60}"
        )
    return name
