"""What a timeline is made of. Times are seconds since the epoch, and texts are excerpts."""

from typing import Literal

from msgspec import Struct

from turnfleet_broker.results import Usage


class Row(Struct, kw_only=True):
    """Something that took time, or a moment, whose `end` is its `start`."""

    kind: Literal["step", "call", "summary", "transition", "compaction", "note"]
    name: str
    start: float
    running_from: float | None = None
    """Until then it waited: for a worker, a person or a retry."""
    end: float | None = None
    """None while it lasts."""
    reason: str = ""
    """Why it happened."""
    outcome: str = ""
    problem: str = ""
    id: str = ""
    model: str = ""
    input: str = ""
    output: str = ""
    usage: Usage | None = None
    cost_usd: float | None = 0.0
    subagent: "Turn | None" = None


class Turn(Struct, kw_only=True):
    """Without an id, it holds what happened between two turns."""

    id: str = ""
    number: int = 0
    agent: str = ""
    input: str = ""
    start: float
    end: float | None = None
    status: str = ""
    reason: str = ""
    text: str = ""
    cost_usd: float | None = 0.0
    rows: list[Row] = []


class Totals(Struct):
    """Of the whole log. The cost includes that of sub-agents that have ended."""

    turns: int = 0
    steps: int = 0
    calls: int = 0
    cost_usd: float | None = 0.0
