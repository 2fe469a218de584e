"""Rules for tool definitions and their schemas."""

import re

from ..errors import Rejected
from ..params import Params
from ..wire import Json

_TOOL_NAME = re.compile(r"^[a-zA-Z0-9_-]{1,128}$")
_HOLD_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_HOLD_SCHEMAS = ("items", "prefixItems", "anyOf", "allOf", "oneOf")


def check_tools(params: Params) -> None:
    names: set[str] = set()
    for index, tool in enumerate(params.tools):
        custom = tool.get("type") in (None, "custom")
        if custom or "name" in tool:  # Toolsets have no name.
            name = tool.get("name")
            if not isinstance(name, str) or not _TOOL_NAME.fullmatch(name):
                raise Rejected(f"tools.{index}.name: String should match pattern '{_TOOL_NAME.pattern}'")
            if name in names:
                raise Rejected("tools: Tool names must be unique.")
            names.add(name)
        if custom:
            _check_input_schema(tool, f"tools.{index}.input_schema")
        elif tool["type"] == "advisor_20260301" and not tool.get("model"):
            raise Rejected(f"tools.{index}.model: Field required")
    if params.tool_choice.type == "tool" and params.tool_choice.name not in names:
        raise Rejected(f"tool_choice: Tool '{params.tool_choice.name}' not found in provided tools")


def _check_input_schema(tool: Json, path: str) -> None:
    schema = tool.get("input_schema")
    if not isinstance(schema, dict) or schema.get("type") != "object":
        raise Rejected(f"{path}.type: Input should be 'object'")
    if tool.get("strict"):
        check_strict_schema(schema, path)


def check_strict_schema(schema: object, path: str) -> None:
    if isinstance(schema, list):
        for item in schema:
            check_strict_schema(item, path)
    elif isinstance(schema, dict):
        if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
            raise Rejected(f"{path}: For 'object' type, 'additionalProperties' must be explicitly set to false")
        for keyword, value in schema.items():
            if keyword in _HOLD_SCHEMAS:
                check_strict_schema(value, path)
            elif keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
                check_strict_schema(list(value.values()), path)
