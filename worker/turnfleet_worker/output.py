"""Structured output: what the model is asked for, and how its answer is checked."""

import re
from collections.abc import Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import msgspec

from turnfleet_tools.json_schema import JsonShape, references
from turnfleet_tools.results import to_jsonable
from turnfleet_tools.schema import InvalidInput, Shape, nodes

_MORE_PROPERTIES = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "then", "else", "$ref")
_FENCED = re.compile(r"```(?:json)?\s*\n(.*)```", re.DOTALL)


class Output:
    def __init__(self, wanted: Any) -> None:
        """A type, or a JSON schema."""
        self._shape = JsonShape(wanted) if isinstance(wanted, Mapping) else Shape(wanted)
        self.schema: dict[str, Any] = self._shape.schema

    @cached_property
    def format(self) -> dict[str, Any] | None:
        """For the API to enforce. None if it could not without forbidding answers that the schema allows."""
        from anthropic import transform_schema

        if any(map(_needs_freedom, nodes(self.schema))) or not _refers_plainly(self.schema):
            return None
        try:
            return {"type": "json_schema", "schema": transform_schema(self.schema)}
        except (ValueError, TypeError):
            return None

    @cached_property
    def instruction(self) -> str:
        """For the system prompt, when the API does not enforce the schema."""
        if self.format:
            return ""
        schema = msgspec.json.encode(self.schema).decode()
        return f"Give your final answer as JSON alone, with no other text. It must match this schema:\n{schema}"

    def parse(self, text: str) -> Any:
        """The answer as plain JSON data, since callers do not have the app's types. Raises `InvalidInput`."""
        fenced = _FENCED.fullmatch(text.strip())
        raw = (fenced[1] if fenced else text).encode()
        try:
            return to_jsonable(self._shape.decode(raw))
        except RecursionError:
            raise InvalidInput("It is nested too deeply") from None


def _refers_plainly(schema: dict[str, Any]) -> bool:
    """Only `$defs` reach the API, and not every model takes recursion."""
    graph = {f"#/$defs/{name}": references(part) for name, part in schema.get("$defs", {}).items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return False
    return references(schema) <= graph.keys()


def _needs_freedom(node: dict[str, Any]) -> bool:
    """The API allows only the properties that an object names itself, and arrays of one kind."""
    if "prefixItems" in node or (isinstance(parts := node.get("allOf"), list) and len(parts) > 1):
        return True
    if "object" not in (kinds if isinstance(kinds := node.get("type"), list) else [kinds]):
        return False
    named = node.get("properties") or {}
    return (
        not named or any(map(node.get, _MORE_PROPERTIES)) or any(key not in named for key in node.get("required", ()))
    )
