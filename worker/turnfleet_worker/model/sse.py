"""Server-sent events into structs, a whole chunk at a time."""

import contextlib
import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from turnfleet_worker.loop.causes import Cause
from turnfleet_worker.model.errors import ModelError

_DATA = re.compile(rb"\ndata: ?(\{[^\n]*)")
_ABSENT = Raw()


class Change(Struct, gc=False):
    """Some gateways send every field, with null for those that do not apply."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None


class Event(Struct, gc=False):
    """What the frequent events have. The rare ones are decoded again, whole."""

    type: str
    index: int = 0
    delta: Change | None = None
    content_block: Raw = _ABSENT


_decoder = msgspec.json.Decoder(Event)


class Parser:
    __slots__ = ("_buffer",)

    def __init__(self) -> None:
        self._buffer = bytearray(b"\n")

    def feed(self, chunk: bytes) -> "zip[tuple[Event, bytes]]":
        """The events that are now complete, each with its own JSON."""
        self._buffer += chunk
        lines: list[bytes] = []
        if (last := chunk.rfind(b"\n")) >= 0:
            end = len(self._buffer) - len(chunk) + last
            lines = _DATA.findall(self._buffer, 0, end)
            del self._buffer[:end]
        try:
            events = _decoder.decode_lines(b"\n".join(lines))
        except ValueError:
            events = [_decode_oddity(line) for line in lines]
        return zip(events, lines, strict=False)


def _decode_oddity(line: bytes) -> Event:
    """An event of a kind that we do not know may use our fields' names in other ways."""
    with contextlib.suppress(ValueError):
        return _decoder.decode(line)
    try:
        event: dict[str, Any] = msgspec.json.decode(line)
    except ValueError as error:
        raise ModelError(Cause.CONNECTION, f"the stream is malformed: {error}") from None
    index = event.get("index")
    return Event(str(event.get("type")), index if isinstance(index, int) else 0, Change())
