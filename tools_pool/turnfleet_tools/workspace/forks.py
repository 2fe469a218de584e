"""A fork has its original's history but not its files, so its model must be told."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any

from turnfleet_tools.context import ToolContext, ToolError

_USED_BY = "_workspace"
_NOTICE = (
    "[This conversation was forked, and has a new workspace. Files and changes from before the fork are not in it.]"
)


def telling_forks(function: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """Until one call has succeeded, since only then is `ctx.state` kept."""

    @functools.wraps(function)
    async def call(ctx: ToolContext, **arguments: Any) -> Any:
        if ctx.state.setdefault(_USED_BY, ctx.conversation) == ctx.conversation:
            return await function(ctx, **arguments)
        ctx.state[_USED_BY] = ctx.conversation
        try:
            result = await function(ctx, **arguments)
        except ToolError as error:
            raise ToolError(f"{_NOTICE}\n{error}") from None
        return f"{_NOTICE}\n{result}" if isinstance(result, str) else [_NOTICE, *result]

    return call
