"""An input as it waits in its conversation's inbox. `open_envelope` in `lanes.lua` reads the same."""

from typing import NamedTuple, Self

import msgspec

from turnfleet_broker import keys
from turnfleet_broker.records import TurnStarted, encode

_STREAMS = {"interactive": keys.TURNS, "background": keys.BACKGROUND_TURNS}


class Envelope(NamedTuple):
    record: TurnStarted
    retention: bytes = b""
    context: bytes = b""

    def __bytes__(self) -> bytes:
        turn, stream = self.record.turn.encode(), _STREAMS[self.record.priority].encode()
        return b"\n".join((turn, stream, self.retention, self.context, encode(self.record)))

    @classmethod
    def parse(cls, stored: bytes) -> Self:
        """Raises `ValueError` for a corrupt one."""
        _, _, retention, context, record = stored.split(b"\n", 4)
        return cls(msgspec.json.decode(record, type=TurnStarted), retention, context)
