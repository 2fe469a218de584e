"""Validation against a JSON schema that is given as data."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from turnfleet_broker.errors import ConfigError
from turnfleet_tools.failures import presentable
from turnfleet_tools.schema import InvalidInput, Shape, nodes

if TYPE_CHECKING:
    from jsonschema.protocols import Validator


class JsonShape:
    """What `Shape` is for a type. Raises `ConfigError`."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        if not isinstance(schema, Mapping):
            raise ConfigError(f"a JSON schema must be a mapping, not {type(schema).__name__}")
        self.schema = dict(schema)
        self._validator = _validator_for(self.schema)

    def decode(self, raw: bytes) -> Any:
        from turnfleet_tools.patterns import first_error

        value = _ANYTHING.decode(raw)
        try:
            if error := first_error(self._validator, value):
                raise InvalidInput(presentable(f"{error.message[:500]} - at `{error.json_path}`"))
        except RecursionError:
            raise InvalidInput("It is nested too deeply") from None
        except TimeoutError:
            raise InvalidInput("Matching it against the schema's patterns takes too long") from None
        return value


_ANYTHING = Shape(Any)


def _validator_for(schema: dict[str, Any]) -> "Validator":
    import jsonschema
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    from turnfleet_tools.patterns import limited

    kind = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ConfigError(f"it is not a valid JSON schema: {error.message}") from None
    resolver = Registry().resolver_with_root(Resource.from_contents(schema, DRAFT202012))  # it fetches nothing
    for reference in references(schema):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise ConfigError(f"a schema may refer only to its own parts, not to {reference!r}") from None
    parts = list(nodes(schema := copy.deepcopy(schema)))
    # Either of these would bring jsonschema back to matching without a time limit.
    if any(part.get("patternProperties") for part in parts) and any("unevaluatedProperties" in part for part in parts):
        raise ConfigError("a schema may not have both patternProperties and unevaluatedProperties")
    for part in parts:
        if isinstance(part.get("$schema"), str):
            del part["$schema"]
    return limited(kind)(schema, registry=Registry())


def references(schema: object) -> set[str]:
    return {node["$ref"] for node in nodes(schema) if isinstance(node.get("$ref"), str)}
