"""Test an app without a key or a server: a scripted Messages API, and a whole fleet in one process."""

from turnfleet.testing.api import (
    Answer,
    Call,
    Cut,
    Fault,
    ModelSpec,
    Part,
    Pause,
    RateLimits,
    RawEvent,
    Rejected,
    Reply,
    Request,
    Script,
    ScriptedAPI,
    Thinking,
    ToolResult,
    Unclosed,
    check_request,
    sign,
)
from turnfleet.testing.fleet import Fleet
from turnfleet_tools.context import ToolContext

__all__ = [
    "Answer",
    "Call",
    "Cut",
    "Fault",
    "Fleet",
    "ModelSpec",
    "Part",
    "Pause",
    "RateLimits",
    "RawEvent",
    "Rejected",
    "Reply",
    "Request",
    "Script",
    "ScriptedAPI",
    "Thinking",
    "ToolContext",
    "ToolResult",
    "Unclosed",
    "check_request",
    "sign",
]
