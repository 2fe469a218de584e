"""`McpServer`: the description of a server, which every role can hold."""

import asyncio
import importlib
import importlib.util
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar

import msgspec

from turnfleet_broker.errors import ConfigError
from turnfleet_tools.definition import Tool, checked_name, checked_timeout
from turnfleet_tools.mcp.address import Command, Endpoint
from turnfleet_tools.toolset import Toolset

log = logging.getLogger("turnfleet")

T = TypeVar("T")
Approval = bool | Literal["writes"] | Sequence[str]

LONGEST_NAME = 64


class McpServer(Toolset):
    """The tools of an MCP server, which is started with `command` or reached at `url`.

    Args:
        name: The model sees each tool as `name__tool`.
        env: All that the process gets, beside HOME, LOGNAME, PATH, SHELL, TERM and USER.
        trusted: Whether to believe the server when it calls a tool read-only or idempotent.
        tools: Patterns, such as `read_*`, for the tools to offer.
        exclude: Patterns for the tools to leave out.
        approval: Which calls wait for approval: all, none, the "writes", or those that match a list of patterns.
        legacy: Speak the protocol of before 2026 even if the server knows a newer one.

    `${NAME}` and `${NAME:-default}` in `command`, `args`, `env`, `cwd`, `url` and `headers` are filled in from the
    tool worker's environment.
    """

    def __init__(
        self,
        name: str,
        *,
        command: str | os.PathLike[str] | None = None,
        args: Sequence[str | os.PathLike[str]] = (),
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        url: str | None = None,
        headers: Mapping[str, str] | None = None,
        trusted: bool = False,
        tools: Sequence[str] = ("*",),
        exclude: Sequence[str] = (),
        approval: Approval = False,
        pool: str = "default",
        timeout: float = 120.0,
        legacy: bool = False,
    ) -> None:
        try:
            self.name = checked_name("name", name, longest=LONGEST_NAME)
            self.pool = checked_name("pool", pool, longest=64)
            self.timeout = checked_timeout(timeout)
            self.trusted = _checked("trusted", trusted, bool)
            self.legacy = _checked("legacy", legacy, bool)
            self.included = _checked("tools", tools, list[str])
            self.excluded = _checked("exclude", exclude, list[str])
            self.approval = _checked_approval(approval)
            self.address: Command | Endpoint
            if command and not (url or headers):
                self.address = Command(
                    _checked("command", command, str),
                    _checked("args", args, list[str]),
                    _checked("env", env or {}, dict[str, str]),
                    _checked("cwd", cwd, str) if cwd else None,
                )
            elif url and not (command or args or env or cwd):
                self.address = Endpoint(_checked("url", url, str), _checked("headers", headers or {}, dict[str, str]))
            else:
                raise ConfigError("give either a command (with args, env and cwd) or a url (with headers)")
        except ConfigError as error:
            raise ConfigError(f"MCP server {name!r}: {error}") from None

    async def serve(self, offer: Callable[[Sequence[Tool]], None]) -> None:
        try:
            address = self.address.expanded()
            if importlib.util.find_spec("mcp") is None:
                raise ConfigError("the MCP SDK is missing: pip install 'turnfleet[mcp]'")
        except ConfigError as error:
            # Said here, because the log of an exception leaves out its message.
            log.error("MCP server %s cannot be used: %s", self.name, error)
            raise
        # The SDK takes a second to import, which running calls should not wait for.
        link = await asyncio.to_thread(importlib.import_module, "turnfleet_tools.mcp.link")
        await link.Link(self, address, offer).maintain()

    def __repr__(self) -> str:
        return f"<McpServer {self.name}>"


def _checked(option: str, value: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(msgspec.to_builtins(value, enc_hook=_simplify), kind)
    except (msgspec.ValidationError, TypeError) as error:
        raise ConfigError(f"{option}: {error}") from None


def _simplify(value: Any) -> object:
    return dict(value) if isinstance(value, Mapping) else os.fspath(value)


def _checked_approval(approval: Approval) -> Approval:
    if isinstance(approval, bool) or approval == "writes":
        return approval
    if isinstance(approval, str):
        raise ConfigError(f'approval must be True, False, "writes" or a list of patterns, not {approval!r}')
    return _checked("approval", approval, list[str])
