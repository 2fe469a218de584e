"""From a Python type to the JSON Schema that a model is shown, and from the model's JSON back to that type."""

from collections.abc import Iterator
from typing import Any

import msgspec

from turnfleet_broker.errors import ConfigError, TurnfleetError
from turnfleet_tools import pydantic_models
from turnfleet_tools.failures import describe_failure, presentable


class InvalidInput(TurnfleetError, ValueError):
    """The model's JSON does not fit the type. The message tells the model what to fix."""


class Shape:
    """The schema and the validator of one type. Raises `ConfigError` if the type has no JSON form."""

    def __init__(self, annotation: Any, /) -> None:
        try:
            self._decoder = msgspec.json.Decoder(annotation, dec_hook=pydantic_models.validate)
            self.schema = _schema_of(annotation)
        except Exception as error:  # This evaluates the user's annotations, which may raise anything.
            raise ConfigError(f"unsupported type: {error}") from error

    def decode(self, raw: bytes) -> Any:
        try:
            return self._decoder.decode(raw)
        except msgspec.ValidationError as error:
            raise InvalidInput(presentable(str(error))) from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise InvalidInput(f"Not valid JSON: {error}") from None
        except Exception as error:  # From a validator or `__post_init__` of the user's.
            raise InvalidInput(describe_failure(error)) from error


def _schema_of(annotation: Any) -> dict[str, Any]:
    models = pydantic_models.Schemas()
    (schema,), definitions = msgspec.json.schema_components([annotation], schema_hook=models)
    definitions |= models.definitions

    # The API wants the root spelled out. Its definition stays only if the type is recursive.
    if reference := schema.pop("$ref", None):
        name = reference.removeprefix("#/$defs/")
        schema = definitions[name] | schema
        if not any(node.get("$ref") == reference for node in nodes(definitions)):
            del definitions[name]
    if definitions:
        schema["$defs"] = definitions

    # The order of a set differs between processes, and the schema must not: it is part of the cached prefix.
    for node in nodes(schema):
        if isinstance(node.get("default"), list) and any(part.get("uniqueItems") is True for part in _options(node)):
            node["default"].sort(key=repr)
    return schema


def _options(node: dict[str, Any]) -> list[dict[str, Any]]:
    return [node, *node.get("anyOf", ())]


def nodes(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from nodes(item)
