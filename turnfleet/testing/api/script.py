"""The values that a script is written in."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from .request import Request
from .wire import Json

_ERRORS = {
    400: ("invalid_request_error", "Invalid request"),
    401: ("authentication_error", "Invalid API key"),
    402: ("billing_error", "Your credit balance is too low"),
    403: ("permission_error", "Your API key does not have permission to use the specified resource"),
    404: ("not_found_error", "Not found"),
    413: ("request_too_large", "Request exceeds the maximum allowed number of bytes"),
    429: ("rate_limit_error", "Rate limited"),
    500: ("api_error", "Internal server error"),
    504: ("timeout_error", "Request timed out"),
    529: ("overloaded_error", "Overloaded"),
}


@dataclass(frozen=True)
class Thinking:
    """A thinking block, signed for the conversation that it appears in."""

    text: str


@dataclass(frozen=True)
class Call:
    """A `tool_use` block. A `str` input is streamed verbatim, so it can be broken JSON."""

    name: str
    input: Json | str = field(default_factory=dict)
    id: str | None = None


@dataclass(frozen=True)
class Unclosed:
    """A block that never gets its `content_block_stop`, nor its signature."""

    part: str | Thinking | Call


@dataclass(init=False)
class RawEvent:
    """Any server-sent event, such as `ping` or one that no client knows."""

    type: str
    fields: Json

    def __init__(self, type: str, **fields: Any) -> None:
        self.type = type
        self.fields = fields


@dataclass(frozen=True)
class Pause:
    """Silence, or nothing but pings."""

    seconds: float
    ping_every: float | None = None

    def __post_init__(self) -> None:
        if self.ping_every is not None and self.ping_every <= 0:
            raise ValueError("ping_every must be positive")


@dataclass(frozen=True)
class Cut:
    """The stream ends here, without `message_stop`. Unless `clean`, the connection is aborted."""

    clean: bool = True


@dataclass(frozen=True)
class Fault:
    """As an answer, an HTTP error. As a part of a reply, an `error` event that ends the stream."""

    status: int = 529
    type: str | None = None
    message: str | None = None
    error_code: str | None = None
    headers: Mapping[str, str] | None = None

    def body(self, request_id: str) -> Json:
        usual_type, usual_message = _ERRORS.get(self.status) or _ERRORS[400 if self.status < 500 else 500]
        error: Json = {"type": self.type or usual_type, "message": self.message or usual_message}
        if self.error_code:
            error["details"] = {"error_code": self.error_code}
        return {"type": "error", "error": error, "request_id": request_id}


Part: TypeAlias = str | Thinking | Call | Json | Unclosed | RawEvent | Pause | asyncio.Event | Cut | Fault
_PART_TYPES = (str, Thinking, Call, dict, Unclosed, RawEvent, Pause, asyncio.Event, Cut, Fault)


@dataclass(init=False)
class Reply:
    """One assistant message. Its parts are streamed in order, `chunk` characters a delta, `delay` seconds apart."""

    parts: tuple[Part, ...]
    stop_reason: str
    usage: Json
    stop_details: Json | None
    delay: float
    chunk: int

    def __init__(
        self,
        *parts: Part,
        stop_reason: str | None = None,
        usage: Json | None = None,
        stop_details: Json | None = None,
        delay: float = 0.0,
        chunk: int = 16,
    ) -> None:
        for part in parts:
            if not isinstance(part, _PART_TYPES):
                raise TypeError(f"{part!r} cannot be a part of a Reply")
        if chunk < 1:
            raise ValueError("chunk must be at least 1")
        has_call = any(isinstance(part.part if isinstance(part, Unclosed) else part, Call) for part in parts)
        self.parts = parts
        self.stop_reason = stop_reason or ("tool_use" if has_call else "end_turn")
        self.usage = dict(usage or {})
        if (written := self.usage.get("cache_creation_input_tokens")) is not None:  # Keep the split adding up to it.
            split = {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0}
            self.usage.setdefault("cache_creation", split)
        self.stop_details = stop_details
        self.delay = delay
        self.chunk = chunk


Answer: TypeAlias = str | Reply | Fault
Script: TypeAlias = Sequence[Answer] | Callable[[Request], Answer | Awaitable[Answer]]
