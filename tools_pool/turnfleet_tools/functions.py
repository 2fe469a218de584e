"""Users' functions, which may be `async def` or not."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

import anyio.to_thread


def name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def is_async(function: Callable[..., Any]) -> bool:
    """Whether this is `async def`, also beneath decorators, which as a rule hand its coroutine on."""
    function = inspect.unwrap(function, stop=inspect.iscoroutinefunction)
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """A user's callback, which runs in a thread unless it is `async def`."""
    if is_async(function):
        return await function(*arguments)
    answer = await anyio.to_thread.run_sync(function, *arguments, abandon_on_cancel=True)
    return await answer if asyncio.iscoroutine(answer) else answer  # as from a lambda
