"""Test an app without a key or a server: a scripted Messages API, and a whole fleet in one process."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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

_HOMES = {"Fleet": "turnfleet.testing.fleet", "ToolContext": "turnfleet_tools.context"}


def __getattr__(name: str) -> Any:
    """Late, because pytest imports this package in every project that has turnfleet installed."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module(_HOMES.get(name, "turnfleet.testing.api")), name)
