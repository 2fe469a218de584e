"""Teaches msgspec about pydantic models, without importing pydantic: whoever has a model has imported it already."""

import sys
from typing import Any, get_args

import msgspec


def is_model(cls: object) -> bool:
    module = sys.modules.get("pydantic.main")
    return module is not None and isinstance(cls, type) and issubclass(cls, module.BaseModel)


def holds_constraint(annotation: object) -> bool:
    """Whether this is or holds a `Field(...)` or the like, which msgspec would silently ignore."""
    package = type(annotation).__module__.partition(".")[0]
    if package in ("pydantic", "annotated_types") and not isinstance(annotation, type):
        return True
    return any(map(holds_constraint, get_args(annotation)))


def validate(model: Any, value: object) -> Any:
    try:
        # As JSON, because only there does a strict model take a string for a date.
        return model.model_validate_json(msgspec.json.encode(value))
    except sys.modules["pydantic_core"].ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc'])) or model.__name__}: {e['msg']}" for e in error.errors())
        raise ValueError("; ".join(problems)) from None


def dump(instance: Any) -> Any:
    try:
        return instance.model_dump(mode="json")
    except UnicodeEncodeError:  # A lone surrogate, which the caller cleans.
        return instance.model_dump()


class Schemas:
    """A msgspec schema hook. It gathers what the models refer to, which belongs at the root of the whole schema."""

    def __init__(self) -> None:
        self.definitions: dict[str, Any] = {}
        self._numbers: dict[type, int] = {}

    def __call__(self, model: Any) -> dict[str, Any]:
        if not is_model(model):
            raise TypeError(f"{getattr(model, '__name__', model)} has no JSON form")
        # Each model names its parts without knowing of the others, so each gets a prefix.
        prefix = f"m{self._numbers.setdefault(model, len(self._numbers))}."
        schema: dict[str, Any] = model.model_json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
        self.definitions.update({prefix + name: part for name, part in schema.pop("$defs", {}).items()})
        return schema
