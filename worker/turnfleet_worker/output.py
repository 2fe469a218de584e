"""Structured output: what the model is asked for, and how its answer is checked."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import msgspec

from turnfleet_broker.errors import ConfigError
from turnfleet_tools.failures import presentable
from turnfleet_tools.results import to_jsonable
from turnfleet_tools.schema import InvalidInput, Shape, nodes

_FENCED = re.compile(r"```(?:json)?\s*\n(.*)```", re.DOTALL)


class Output:
    def __init__(self, wanted: Any) -> None:
        """A type, or a JSON schema."""
        self._shape = None if isinstance(wanted, Mapping) else Shape(wanted)
        self.schema: dict[str, Any] = self._shape.schema if self._shape else dict(wanted)
        if not self._shape:
            import jsonschema
            import referencing

            kind = jsonschema.validators.validator_for(self.schema)
            try:
                kind.check_schema(self.schema)
            except jsonschema.SchemaError as error:
                raise ConfigError(f"output is not a valid JSON schema: {error.message}") from None
            if any(map(_refers_outside, nodes(self.schema))):
                raise ConfigError("output's schema may refer only to its own parts")
            self._validator = kind(self.schema, registry=referencing.Registry())

    @cached_property
    def format(self) -> dict[str, Any] | None:
        """For the API to enforce. None if it could not without forbidding answers that the schema allows."""
        from anthropic import transform_schema

        if any(map(_needs_freedom, nodes(self.schema))):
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
        if self._shape:
            return to_jsonable(self._shape.decode(raw))
        value = _ANYTHING.decode(raw)
        for error in self._validator.iter_errors(value):
            raise InvalidInput(presentable(f"{error.message[:500]} - at `{error.json_path}`"))
        return value


_ANYTHING = Shape(Any)


def _refers_outside(node: dict[str, Any]) -> bool:
    return isinstance(reference := node.get("$ref"), str) and not reference.startswith("#")


def _needs_freedom(node: dict[str, Any]) -> bool:
    """The API allows only named properties, and arrays of one kind."""
    open_ended = not node.get("properties") or node.get("additionalProperties") or node.get("patternProperties")
    return (node.get("type") == "object" and bool(open_ended)) or "prefixItems" in node
