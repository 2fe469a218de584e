"""Tools that are given by a JSON schema instead of a function's signature."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from turnfleet_broker.errors import ConfigError
from turnfleet_tools.context import ToolContext
from turnfleet_tools.definition import Tool
from turnfleet_tools.json_schema import JsonShape

CALLER_POOL = "turnfleet-caller"

Run = Callable[[ToolContext, dict[str, Any]], Awaitable[Any]]


class _Declared(Tool):
    def invoke(self, ctx: ToolContext, arguments: dict[str, Any]) -> Any:
        return self._function(ctx, arguments)


class _Inputs:
    """What `Signature` is for a function."""

    context_parameter, description = None, ""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        self._shape = JsonShape(schema)
        self.schema = self._shape.schema
        if self.schema.get("type") != "object":
            raise ConfigError("its input schema must have the type 'object'")

    def parse(self, raw: bytes) -> dict[str, Any]:
        arguments: dict[str, Any] = self._shape.decode(raw or b"{}")
        return arguments


def declared_tool(
    name: str, description: str, input_schema: Mapping[str, Any], run: Run | None, **options: Any
) -> Tool:
    """`run` is None for a tool that is answered elsewhere."""

    async def call(ctx: ToolContext, arguments: dict[str, Any]) -> Any:
        assert run
        return await run(ctx, arguments)

    return _Declared(call, name=name, description=description, read_inputs=lambda _: _Inputs(input_schema), **options)


def caller_tool(name: str, description: str, input_schema: Mapping[str, Any], **options: Any) -> Tool:
    """A tool that a client runs: it gets a `tool_requested` event, and has `timeout` seconds to `respond`.

    The other options are those of `@tool`, but for `pool`.
    """
    return declared_tool(name, description, input_schema, None, **options, pool=CALLER_POOL)
