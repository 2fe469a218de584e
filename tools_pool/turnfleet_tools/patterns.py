"""JSON schema's keywords that match patterns, within a time limit.

jsonschema's own use `re`, which cannot be stopped: one bad pattern would hold the event loop for hours.
"""

import time
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from typing import Any

import regex
from jsonschema import ValidationError, validators
from jsonschema.protocols import Validator

_SECONDS_PER_VALUE = 0.25

_seconds_left: ContextVar[float] = ContextVar("seconds_left")


def first_error(validator: Validator, value: Any) -> ValidationError | None:
    """Raises `TimeoutError`: as a mere mismatch, it would satisfy a `not`."""
    _seconds_left.set(_SECONDS_PER_VALUE)
    return next(iter(validator.iter_errors(value)), None)


@cache
def limited(draft: type[Validator]) -> type[Validator]:
    def additional_properties(validator: Any, wanted: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        if patterns := schema.get("patternProperties"):
            matched = [name for pattern in patterns for name in _matching_names(pattern, value)]
            schema = {"properties": dict.fromkeys([*schema.get("properties", ()), *matched])}
        yield from draft.VALIDATORS["additionalProperties"](validator, wanted, value, schema)

    keywords = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": additional_properties,
    }
    extended: type[Validator] = validators.extend(draft, keywords)  # type: ignore[no-untyped-call]
    return extended


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, parts: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    for pattern, part in parts.items():
        for name in _matching_names(pattern, value):
            yield from validator.descend(value[name], part, path=name, schema_path=pattern)


def _matching_names(pattern: str, value: Any) -> list[str]:
    return [name for name in value if _matches(pattern, name)] if isinstance(value, dict) else []


def _matches(pattern: str, text: str) -> bool:
    compiled, left = regex.compile(pattern), _seconds_left.get()
    if left <= 0:
        raise TimeoutError
    began = time.thread_time()
    found = compiled.search(text, timeout=left)
    _seconds_left.set(left - (time.thread_time() - began))
    return found is not None
