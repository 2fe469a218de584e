from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import pydantic
import pytest

from turnfleet_broker.errors import ConfigError
from turnfleet_tools.context import ToolContext
from turnfleet_tools.definition import tool

if TYPE_CHECKING:
    from decimal import Decimal


@tool(read_only=True)
async def find_order(ctx: ToolContext, order_id: str) -> Decimal:
    """Look up an order."""
    return f"{ctx.context['customer']}/{order_id}"


def ping(): ...


def passed_through(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def test_the_definition_is_what_the_api_takes():
    assert find_order.definition == {
        "name": "find_order",
        "description": "Look up an order.",
        "input_schema": {
            "type": "object",
            "properties": {"order_id": {"type": "string"}},
            "required": ["order_id"],
            "additionalProperties": False,
        },
    }


def test_defaults_and_overrides():
    plain = tool(ping)
    assert (plain.name, plain.pool, plain.timeout, plain.is_async) == ("ping", "default", 120, False)
    other = tool(name="are-you-there", description="Ask.", pool="gpu", timeout=0.5)(ping)
    assert (other.name, other.definition["description"], other.pool, other.timeout) == (
        "are-you-there",
        "Ask.",
        "gpu",
        0.5,
    )


async def test_a_tool_is_called_like_its_function():
    assert await find_order(ToolContext(context={"customer": "u9"}), "A17") == "u9/A17"
    assert find_order.__doc__ == "Look up an order."


def test_the_context_may_be_anywhere_or_absent():
    @tool
    def last(n: int, *, call: ToolContext | None = None):
        return n, call

    ctx = ToolContext()
    assert last.invoke(ctx, last.parse(b'{"n": 1}')) == (1, ctx)
    assert tool(ping).invoke(ctx, {}) is None


def test_a_bound_method_is_a_tool():
    class Shop:
        rate = 3

        @passed_through
        def price(self, ctx: ToolContext, count: int):
            return self.rate * count

    price = tool(Shop().price)
    assert price.invoke(ToolContext(), price.parse(b'{"count": 2}')) == 6


@pytest.mark.parametrize("function", [passed_through(find_order.__wrapped__), find_order])
async def test_decorators_are_seen_through(function):
    wrapped = tool(function)
    assert wrapped.is_async
    assert wrapped.definition == find_order.definition
    assert await wrapped.invoke(ToolContext({"customer": "u9"}), {"order_id": "A17"}) == "u9/A17"


async def async_predicate(arguments): ...


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "find order"}, "name must be"),
        ({"name": "ping\n"}, "name must be"),
        ({"name": ""}, "name must be"),
        ({"name": "n" * 129}, "name must be"),
        ({"pool": "a:b"}, "pool must be"),
        ({"pool": "p" * 65}, "pool must be"),
        *[({"timeout": value}, "timeout must be") for value in (0, -1, None, "5", True, float("nan"), float("inf"))],
        ({"description": 1}, "description must be"),
        ({"read_only": "yes"}, "read_only must be"),
        ({"approval": None}, "approval must be"),
        ({"interruptible": lambda arguments: True}, "interruptible must be True or False"),
        ({"approval": async_predicate}, "cannot be async"),
        ({"idempotent": lambda: True}, "one argument"),
        ({"readonly": True}, "unknown option readonly.*read_only"),
    ],
)
def test_a_bad_option_is_refused_at_definition(options, cause):
    with pytest.raises(ConfigError, match=f"^tool '.*': .*{cause}"):
        tool(**options)(ping)


def untyped(order_id): ...
def unbound(self, order_id: str): ...
def starred(*ids: str): ...
def open_ended(**fields: str): ...
def positional(order_id: str, /): ...
def unresolved(total: Decimal): ...
def unsupported(callbacks: list[Callable[[], int]]): ...
def two_contexts(a: ToolContext, b: ToolContext): ...
def foreign_constraint(counts: list[Annotated[int, pydantic.Field(gt=0)]]): ...
def foreign_default(count: int = pydantic.Field(gt=0)): ...
def generator():
    yield


async def async_generator():
    yield


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (untyped, "'order_id' has no type annotation"),
        (unbound, r"tool\(instance.method\)"),
        (starred, r"\*ids"),
        (open_ended, r"\*\*fields"),
        (positional, "positional-only"),
        (unresolved, "'total' cannot be resolved.*Decimal"),
        (unsupported, "'callbacks': unsupported type: Callable"),
        (two_contexts, "only one"),
        (foreign_constraint, "msgspec.Meta"),
        (foreign_default, "msgspec.Meta"),
        (generator, "generator"),
        (async_generator, "generator"),
        (ToolContext, "expected a function"),
    ],
)
def test_a_bad_function_is_refused_at_definition(function, cause):
    with pytest.raises(ConfigError, match=f"^tool '{function.__name__}': .*{cause}"):
        tool(function)


@pytest.mark.parametrize("value", ["a_name", functools.partial(ping)])
def test_only_functions_are_tools(value):
    with pytest.raises(ConfigError, match="expected a function"):
        tool(value)
