"""What a tool worker opens once, hands to its tools, and closes when it has drained."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Callable
from typing import Generic, TypeVar

from turnfleet_broker.errors import ConfigError

T = TypeVar("T")


class Resource(Generic[T]):
    def __init__(self, function: Callable[[], AsyncIterator[T]]) -> None:
        self.name = getattr(function, "__name__", "?")
        if not inspect.isasyncgenfunction(function):
            raise ConfigError(f"resource {self.name!r} must be an `async def` that yields its value once")
        self.open = contextlib.asynccontextmanager(function)

    def __repr__(self) -> str:
        return f"<Resource {self.name}>"


def resource(function: Callable[[], AsyncIterator[T]]) -> Resource[T]:
    """For `@tool(resources=[...])` and `ctx.resource`. Coordinators never open one."""
    return Resource(function)
