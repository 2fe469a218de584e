"""A scripted Messages API on real HTTP and SSE, which refuses what the real one refuses."""

from .checks import check_request, sign
from .errors import Rejected
from .models import ModelSpec
from .rate_limits import RateLimits
from .request import Request, ToolResult
from .script import Answer, Call, Cut, Fault, Part, Pause, RawEvent, Reply, Script, Thinking, Unclosed
from .server import ScriptedAPI

__all__ = [
    "Answer",
    "Call",
    "Cut",
    "Fault",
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
    "ToolResult",
    "Unclosed",
    "check_request",
    "sign",
]
