"""Reads a function's parameters and docstring as the input of a tool."""

import contextlib
import copy
import inspect
from collections.abc import Callable
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import docstring_parser
import msgspec

from turnfleet_broker.errors import ConfigError
from turnfleet_tools import pydantic_models
from turnfleet_tools.context import ToolContext
from turnfleet_tools.results import to_jsonable
from turnfleet_tools.schema import InvalidInput, Shape


class Signature:
    """What a function takes from the model, and where it takes the `ToolContext`. Raises `ConfigError`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = [_resolved(p, function) for p in inspect.signature(function).parameters.values()]
        contexts = [p.name for p in parameters if _is_context(p.annotation)]
        if len(contexts) > 1:
            raise ConfigError(f"only one parameter may be a ToolContext, not {' and '.join(contexts)}")
        inputs = [p for p in parameters if p.name not in contexts]

        self.context_parameter = contexts[0] if contexts else None
        self.description, descriptions = _read_docstring(function)
        self._shape = Shape(
            msgspec.defstruct("Arguments", [_field(p) for p in inputs], kw_only=True, forbid_unknown_fields=True)
        )
        self.schema = {key: value for key, value in self._shape.schema.items() if key != "title"}
        for parameter in inputs:
            _document(self.schema["properties"][parameter.name], parameter, descriptions.get(parameter.name))
        self._usage = ", ".join(p.name if p.default is p.empty else f"{p.name} (optional)" for p in inputs) or "none"

    def parse(self, raw: bytes) -> dict[str, Any]:
        try:
            # A streamed call without arguments has no JSON at all.
            return msgspec.structs.asdict(self._shape.decode(raw or b"{}"))
        except InvalidInput as error:
            raise InvalidInput(f"{error}. The tool's parameters: {self._usage}.") from None


def _resolved(parameter: Parameter, function: Callable[..., Any]) -> Parameter:
    """The parameter with its annotation evaluated. The return annotation is left alone, and may be unresolvable."""
    name = parameter.name
    if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
        stars = "*" if parameter.kind is Parameter.VAR_POSITIONAL else "**"
        raise ConfigError(f"{stars}{name} has no schema; name each parameter")
    if parameter.kind is Parameter.POSITIONAL_ONLY:
        raise ConfigError(f"parameter {name!r} is positional-only, but tools are called with keywords")
    if parameter.annotation is Parameter.empty:
        hint = "; for a method, use tool(instance.method)" if name in ("self", "cls") else ""
        raise ConfigError(f"parameter {name!r} has no type annotation{hint}")
    holder = SimpleNamespace(__annotations__={name: parameter.annotation})
    try:
        hints = get_type_hints(holder, inspect.unwrap(function).__globals__, {}, include_extras=True)
    except Exception as error:
        raise ConfigError(
            f"the type of parameter {name!r} cannot be resolved ({error}); define or import it at module level"
        ) from error
    return parameter.replace(annotation=hints[name])


def _is_context(annotation: object) -> bool:
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    return annotation in (ToolContext, ToolContext | None)


def _field(parameter: Parameter) -> tuple[str, Any, Any]:
    name, annotation, default = parameter.name, parameter.annotation, parameter.default
    if pydantic_models.holds_constraint(annotation) or type(default).__name__ == "FieldInfo":
        raise ConfigError(f"parameter {name!r}: pydantic's constraints work only inside a model; use msgspec.Meta")
    try:
        Shape(annotation)  # On its own first, so that the error can name the parameter.
    except ConfigError as error:
        raise ConfigError(f"parameter {name!r}: {error}") from error
    if default is Parameter.empty:
        return name, annotation, msgspec.field()
    if isinstance(default, list | dict | set) or _is_record(default):
        # Otherwise what one call put there would reach the next, which may be another tenant's.
        return name, annotation, msgspec.field(default_factory=lambda: copy.deepcopy(default))
    return name, annotation, msgspec.field(default_factory=lambda: default)


def _is_record(value: object) -> bool:
    return (
        isinstance(value, msgspec.Struct)
        or hasattr(value, "__dataclass_fields__")
        or pydantic_models.is_model(type(value))
    )


def _document(schema: dict[str, Any], parameter: Parameter, description: str | None) -> None:
    if description:
        # Beats the docstring of the parameter's class, but not `Meta(description=...)`.
        if pydantic_models.is_model(parameter.annotation):
            schema.pop("description", None)
        schema.setdefault("description", description)
    if parameter.default is not Parameter.empty:
        with contextlib.suppress(TypeError, ValueError):  # A sentinel has no JSON form, and goes unmentioned.
            schema["default"] = to_jsonable(parameter.default, order="deterministic")


def _read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str | None]]:
    """The description of the function, and of each parameter."""
    text = inspect.getdoc(function) or ""
    try:
        docstring = docstring_parser.parse(text)
    except (docstring_parser.ParseError, IndexError):  # The latter is its answer to a line such as "::".
        return text, {}
    description = (docstring.description or "").strip()
    if docstring.returns and docstring.returns.description:
        description += f"\n\nReturns: {docstring.returns.description}"
    return description.strip(), {p.arg_name: p.description for p in docstring.params}
