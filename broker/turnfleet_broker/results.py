"""How turns and calls end."""

from typing import Any, Literal

from msgspec import Struct

Status = Literal["completed", "cancelled", "failed", "limit_reached", "refused"]
Outcome = Literal["ok", "error", "timeout", "interrupted", "not_run", "unknown"]


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_input_tokens + other.cache_read_input_tokens,
            self.cache_creation_input_tokens + other.cache_creation_input_tokens,
        )

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_input_tokens + self.cache_creation_input_tokens


def add_costs(one: float | None, other: float | None) -> float | None:
    """A sum with an unknown part is unknown."""
    return None if one is None or other is None else one + other


class CallSummary(Struct, frozen=True):
    call_id: str
    name: str
    input: Any
    idempotency_key: str = ""
    reason: str = ""
    """Of a denial."""


class Result(Struct, frozen=True, omit_defaults=True):
    """The one result of a turn."""

    status: Status
    reason: str
    text: str = ""
    """The last reply's text, with its continuations."""
    output: Any = None
    usage: Usage = Usage()
    cost_usd: float | None = 0.0
    """None if the price of a model is not known."""
    steps: int = 0
    denials: tuple[CallSummary, ...] = ()
    unknown_calls: tuple[CallSummary, ...] = ()
    """Writes that had started when they were lost, timed out or interrupted. They may still happen."""


# What the model is told of a call that gave no result of its own. The Lua scripts get these too.
ENDINGS: dict[Outcome, str] = {
    "not_run": "Did not run: %s.",
    "interrupted": "Had started, and was interrupted: %s.",
    "timeout": "Had started, and was stopped: %s.",
    "unknown": "Had started; outcome unknown; it may still happen: %s.",
}
SIBLING_FAILED = "the call to %s (%s) failed"
SIBLING_UNKNOWN = "the outcome of the call to %s (%s) is unknown"
SCHEMA_CHANGED = "the tool's parameters have changed since this call was put up for approval; make the call again"
