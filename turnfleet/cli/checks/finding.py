"""What a check has found."""

from typing import Literal

from msgspec import Struct

Level = Literal["ok", "warning", "failure"]


class Finding(Struct, frozen=True):
    check: str
    level: Level
    found: str
    advice: str = ""
    """What to do. Every warning and failure has it."""
