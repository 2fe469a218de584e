"""Decides what a failed request means: that the call did not run, that it failed, or that nobody knows."""

from collections.abc import Sequence

import httpx2
from mcp import types
from mcp.client.streamable_http import MCP_SESSION_ID
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from turnfleet_broker.errors import ConfigError
from turnfleet_broker.results import ENDINGS
from turnfleet_tools.context import OutcomeUnknown, ToolError

_NO_ANSWER = (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT, types.PARSE_ERROR)
_SESSION_GONE = (400, 404)  # the standard says 404; the reference server says 400
_TURNED_AWAY = (401, 403, 413, 429)


class Undelivered(Exception):
    """The server never took the call, so it may be sent again on a new connection."""


def verdict(server: str, error: Exception, responses: Sequence[httpx2.Response]) -> Exception:
    """`responses` are the call's own. The SDK's error alone does not tell a refusal from a gateway that gave up."""
    match responses:
        case [] if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
            return Undelivered()
        case [only] if only.status_code in _SESSION_GONE and MCP_SESSION_ID in only.request.headers:
            return Undelivered()
        case [only] if only.status_code in _TURNED_AWAY:
            return did_not_run(f"the MCP server {server} answered HTTP {only.status_code}")
        case [*_, last] if last.is_server_error or last.status_code == 408:
            return OutcomeUnknown(f"the MCP server {server} answered HTTP {last.status_code}")
    if isinstance(error, ConnectionClosedError):
        return OutcomeUnknown(f"the connection to the MCP server {server} was lost")
    if isinstance(error, MCPError) and error.code not in _NO_ANSWER:
        return ToolError(error.message)
    detail = error.message if isinstance(error, MCPError) else type(error).__name__
    return OutcomeUnknown(f"the MCP server {server} gave no usable answer ({detail})")


def did_not_run(why: str) -> ToolError:
    return ToolError(ENDINGS["not_run"] % why)


def cause_for_log(error: BaseException) -> str:
    """Without the message, which may quote a URL or a header with a secret in it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConfigError):  # ours
        return str(error)
    if isinstance(error, FileNotFoundError):
        return "its command or cwd does not exist"
    return type(error.__cause__ or error).__name__
