"""What a coordinator needs of `arq_tool`, which it has without arq."""

import sys

import pytest

from tests.support.fleet import app
from turnfleet import ConfigError
from turnfleet.jobs import arq_tool

URL = "unix:///never-opened"


async def refund(ctx: dict, customer: str, order_id: str):
    """Refund an order."""


async def defer(ctx, _defer_by: int): ...


def test_the_model_sees_neither_arqs_context_nor_the_callers():
    tool = arq_tool(refund, redis_url=URL, from_context=["customer"], timeout=5)

    assert (tool.name, tool.definition["description"], tool.timeout) == ("refund", "Refund an order.", 5)
    assert [*tool.definition["input_schema"]["properties"]] == ["order_id"]


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("refund", {}, "the function itself"),
        (lambda: None, {}, "takes arq's ctx first"),
        (defer, {}, "'_defer_by' for one of its own"),
        (refund, {"from_context": ["user"]}, "which are customer, order_id"),
        (refund, {"redis_url": "localhost"}, "must start with redis://"),
    ],
)
def test_mistakes_are_named(function, options, message):
    with pytest.raises(ConfigError, match=message):
        arq_tool(function, **{"redis_url": URL, **options})


async def test_a_tool_worker_without_arq_says_what_to_install(fleet, monkeypatch):
    monkeypatch.setitem(sys.modules, "arq", None)

    with pytest.raises(ConfigError, match=r"pip install 'turnfleet\[jobs\]'"):
        await fleet(app(arq_tool(refund, redis_url=URL)))
