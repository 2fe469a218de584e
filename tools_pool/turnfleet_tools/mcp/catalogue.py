"""Turns the tools that a server lists into tools that a model can be offered."""

import functools
import json
import logging
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from mcp import types

from turnfleet_broker.errors import ConfigError
from turnfleet_tools.context import ToolContext
from turnfleet_tools.declared import declared_tool
from turnfleet_tools.definition import Tool
from turnfleet_tools.mcp.names import acceptable
from turnfleet_tools.mcp.server import McpServer

log = logging.getLogger("turnfleet")

Run = Callable[[str, ToolContext, dict[str, Any]], Awaitable[object]]

_LONGEST_NAME = 128
_LONGEST_DESCRIPTION = 4000
_PARAMETER_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_DATA = ("const", "default", "enum", "examples")
_CONDITIONS = ("oneOf", "not", "if")  # without its pattern, one of these could refuse what is valid


def tools_of(server: McpServer, listed: Sequence[types.Tool], run: Run) -> list[Tool]:
    """Sorted, so that a server which shuffles its list does not cost the prompt cache."""
    _warn_of_idle_patterns(server, listed)
    tools = []
    for remote in sorted(listed, key=lambda remote: remote.name):
        if _matches(remote.name, server.included) and not _matches(remote.name, server.excluded):
            try:
                tools.append(_tool(server, remote, run))
            except ConfigError as error:
                log.warning("MCP server %s: %r is left out: %s", server.name, remote.name, error)
    return tools


def _tool(server: McpServer, remote: types.Tool, run: Run) -> Tool:
    if remote.execution and remote.execution.task_support == "required":
        raise ConfigError("it runs only as an MCP task")
    hints = remote.annotations if server.trusted else None
    read_only = bool(hints and hints.read_only_hint)
    schema, remark = _acceptable_schema(remote.input_schema)
    return declared_tool(
        acceptable(f"{server.name}__{remote.name}", _LONGEST_NAME),
        (remote.description or remote.title or remote.name)[:_LONGEST_DESCRIPTION] + remark,
        _patterns_as_words(schema),
        functools.partial(run, remote.name),
        read_only=read_only,
        idempotent=read_only or bool(hints and hints.idempotent_hint),
        approval=_needs_approval(server, remote.name, read_only),
        pool=server.pool,
        timeout=server.timeout,
    )


def _acceptable_schema(schema: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The schema, and words for what had to be taken out. One that the API refuses would fail every request."""
    properties = schema.get("properties")
    for name in properties if isinstance(properties, dict) else ():
        if not _PARAMETER_NAME.fullmatch(name):
            raise ConfigError(f"the API does not accept a parameter named {name!r}")
    kept = {key: value for key, value in schema.items() if key not in _COMBINATORS}
    if moved := {key: schema[key] for key in _COMBINATORS if key in schema}:
        kept.pop("unevaluatedProperties", None)  # it would now refuse what the moved part declares
        return kept, f"\n\nThe input must also match this JSON schema: {json.dumps(moved)}"
    return kept, ""


def _patterns_as_words(schema: Any) -> Any:
    """Python does not know all of a server's dialect."""
    if isinstance(schema, list):
        return [*map(_patterns_as_words, schema)]
    if not isinstance(schema, dict):
        return schema
    kept: dict[str, Any] = {}
    for key, value in schema.items():
        if key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            kept[key] = {name: _patterns_as_words(each) for name, each in value.items()}
        else:
            kept[key] = value if key in _DATA + _CONDITIONS else _patterns_as_words(value)
    if isinstance(kept.get("pattern"), str):
        kept["description"] = f"{kept.get('description', '')} Must match {kept.pop('pattern')}".lstrip()
    return kept


def _needs_approval(server: McpServer, name: str, read_only: bool) -> bool:
    if isinstance(server.approval, bool):
        return server.approval
    return not read_only if server.approval == "writes" else _matches(name, server.approval)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _warn_of_idle_patterns(server: McpServer, listed: Sequence[types.Tool]) -> None:
    """A misspelt pattern would leave a tool on offer, or unguarded, without a sign."""
    guarded = () if isinstance(server.approval, bool | str) else server.approval
    for pattern in (*server.included, *server.excluded, *guarded):
        if not any(fnmatchcase(remote.name, pattern) for remote in listed):
            log.warning("MCP server %s has no tool that matches %r", server.name, pattern)
