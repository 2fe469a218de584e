"""Server-sent events into structs, a whole chunk at a time."""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from turnfleet_worker.loop.causes import Cause
from turnfleet_worker.model.errors import ModelError

_DATA = re.compile(rb"\ndata: ?(\{[^\n]*)")
_ABSENT = Raw()


class Change(Struct, gc=False):
    type: str = ""
    text: str = ""
    thinking: str = ""
    partial_json: str = ""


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
    try:
        return _decoder.decode(line)
    except msgspec.ValidationError:
        event: dict[str, Any] = msgspec.json.decode(line)
        index = event.get("index")
        return Event(str(event.get("type")), index if isinstance(index, int) else 0, Change())
    except ValueError as error:
        raise ModelError(Cause.CONNECTION, f"the stream is malformed: {error}") from None
