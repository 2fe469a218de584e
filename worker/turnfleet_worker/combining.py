"""Several hooks as one, for plugins; and several policies as one, for sub-agents."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, get_args

from turnfleet_broker.records import Mode
from turnfleet_tools.context import ToolContext
from turnfleet_tools.functions import call
from turnfleet_worker.policy import Allow, Ask, Hooks, Permissions, ToolCall, ToolOutput

_ONLY_LISTEN = ("turn_ended", "idle")
"""What these hooks return means nothing."""

_MODES = get_args(Mode)


def strictest(*modes: Mode) -> Mode:
    return max(modes, key=_MODES.index)


def both_hooks(first: Hooks, second: Hooks) -> Hooks:
    """The first one's limits hold."""
    combined: dict[str, Any] = {}
    for name in (each.name for each in fields(Hooks) if each.default is None):
        one, other = getattr(first, name), getattr(second, name)
        join = _one_after_the_other if name in _ONLY_LISTEN else _in_turn
        combined[name] = join(one, other) if one and other else one or other
    return replace(first, **combined)


def guarded_by(parent: Hooks, child: Hooks) -> Hooks:
    """Else a model could get a call past its guards by delegating it."""
    return both_hooks(child, Hooks(before_tool=parent.before_tool, after_tool=parent.after_tool))


def _one_after_the_other(one: Callable[..., Any], other: Callable[..., Any]) -> Callable[..., Any]:
    async def hook(*arguments: Any) -> None:
        await call(one, *arguments)
        await call(other, *arguments)

    return hook


def _in_turn(one: Callable[..., Any], other: Callable[..., Any]) -> Callable[..., Any]:
    async def hook(*arguments: Any) -> Any:
        first = await call(one, *arguments)
        if not isinstance(first, str | None):  # a denial, or a mistake
            return first
        if first is not None and isinstance(output := arguments[-1], ToolOutput):  # the second sees the replacement
            second = await call(other, *arguments[:-1], replace(output, content=first))
            return first if second is None else second
        second = await call(other, *arguments)
        return f"{first}\n\n{second}" if first and isinstance(second, str) else first if second is None else second

    return hook


def within(parent: Permissions, child: Permissions) -> Permissions:
    """The parent's policy has the last word, and sees the input as the child's has left it."""
    inner, outer = child.can_use_tool, parent.can_use_tool

    async def policy(ctx: ToolContext, use: ToolCall) -> Any:
        assert inner and outer
        if not isinstance(first := await call(inner, ctx, use), Allow | Ask):
            return first
        second = await call(outer, ctx, use if first.input is None else replace(use, input={**first.input}))
        if not isinstance(second, Allow | Ask):
            return second
        return replace(
            second if isinstance(second, Ask) else first, input=first.input if second.input is None else second.input
        )

    return Permissions(
        mode=strictest(parent.mode, child.mode),
        can_use_tool=policy if inner and outer else inner or outer,
        approval_timeout=child.approval_timeout or parent.approval_timeout,
    )
