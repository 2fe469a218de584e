"""Reads the `mcpServers` file that desktop apps and editors use."""

import json
import logging
import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

import msgspec

from turnfleet_broker.errors import ConfigError
from turnfleet_tools.mcp.names import acceptable
from turnfleet_tools.mcp.server import LONGEST_NAME, Approval, McpServer

log = logging.getLogger("turnfleet")

_Scalar = str | int | float | bool  # people write a port or a flag without quotes


class _Entry(msgspec.Struct):
    type: Literal["stdio", "http", "streamable-http", "streamable_http", "streamableHttp", "sse"] | None = None
    command: str | None = None
    args: list[_Scalar] | None = None
    env: dict[str, _Scalar] | None = None
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, _Scalar] | None = None
    disabled: bool | None = None


def mcp_servers(
    path: str | os.PathLike[str],
    trusted: Collection[str] = (),
    *,
    approval: Approval = False,
    pool: str = "default",
    timeout: float = 120.0,
) -> list[McpServer]:
    """The servers in an `mcpServers` file. `trusted` names those whose hints count; the file has no say in that."""
    try:
        entries = _read(Path(path))
        if isinstance(trusted, str):
            raise ConfigError(f"trusted takes a list of names, such as [{trusted!r}]")
        if unknown := sorted(set(trusted) - entries.keys()):
            raise ConfigError(f"trusted names {', '.join(unknown)}, but the servers are {', '.join(entries)}")
        return [
            McpServer(
                acceptable(name, LONGEST_NAME),
                command=entry.command,
                args=[*map(_text, entry.args or ())],
                env=_texts(entry.env),
                cwd=entry.cwd,
                url=entry.url,
                headers=_texts(entry.headers),
                trusted=name in trusted,
                approval=approval,
                pool=pool,
                timeout=timeout,
            )
            for name, fields in entries.items()
            if not (entry := _entry(name, fields)).disabled
        ]
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        # Given bytes, `json` takes UTF-8, UTF-16 and UTF-32, with or without a byte-order mark.
        document = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise ConfigError(error.strerror) from None
    except UnicodeDecodeError:
        raise ConfigError("it is not Unicode text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"line {error.lineno}, column {error.colno}: {error.msg}. "
            "JSON has no comments or trailing commas, and a backslash is written twice"
        ) from None
    match document:
        case {"mcpServers": dict(entries)} | {"servers": dict(entries)}:
            return entries
    raise ConfigError('expected {"mcpServers": {"name": {...}}}')


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ConfigError(f"{key!r} is given {count} times; keep one")
    return dict(pairs)


def _entry(name: str, fields: Any) -> _Entry:
    try:
        entry = msgspec.convert(fields, _Entry)
    except msgspec.ValidationError as error:
        raise ConfigError(f"MCP server {name!r}: {error}") from None
    if entry.type == "sse" and not entry.disabled:
        raise ConfigError(f"MCP server {name!r}: the old SSE transport is not supported; use its streamable HTTP URL")
    if ignored := sorted(fields.keys() - _Entry.__struct_fields__):
        log.warning("MCP server %s: these settings have no effect: %s", name, ", ".join(ignored))
    return entry


def _text(value: _Scalar) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _texts(values: dict[str, _Scalar] | None) -> dict[str, str]:
    return {name: _text(value) for name, value in (values or {}).items()}
