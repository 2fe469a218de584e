import asyncio

import pytest

from tests.support.fleet import app, first, until
from turnfleet import ConfigError, ToolContext, resource, tool
from turnfleet.testing import Call, Reply


async def test_a_resource_is_opened_once_per_tool_worker_and_closed_after_its_last_call(fleet):
    happened, may_finish = [], asyncio.Event()

    @resource
    async def database():
        happened.append("opened")
        yield "the pool"
        happened.append("closed")

    @tool(read_only=True, resources=[database])
    async def query(ctx: ToolContext) -> str:
        await may_finish.wait()
        happened.append("queried")
        return ctx.resource(database)

    @tool(read_only=True, resources=[database])
    def count(ctx: ToolContext) -> str:
        return ctx.resource(database)

    running = await fleet(app(query, count), [Reply(Call("query"), Call("count")), "done"])
    turn = await running.client.send("a", "hi")
    await first(turn, "tool_result")
    draining = asyncio.create_task(running.drain(running.tool_workers[0]))
    await until(lambda: running.tool_workers[0].draining)
    may_finish.set()
    await asyncio.gather(draining, turn.result())

    assert happened == ["opened", "queried", "closed"]
    assert [result.text for result in running.api.requests[1].results] == ["the pool"] * 2


async def test_a_resource_that_cannot_be_opened_keeps_the_worker_from_starting(fleet):
    @resource
    async def database():
        raise ConfigError("no database")
        yield

    running = await fleet(app(tool(lambda: None, name="query", resources=[database])), tool_workers=0)

    with pytest.raises(ConfigError, match="no database"):
        await running.add_tool_worker()


def test_a_test_can_hand_a_tool_its_resource():
    @resource
    async def database():
        yield "real"

    assert ToolContext(resources={database: "fake"}).resource(database) == "fake"
    with pytest.raises(LookupError, match="database"):
        ToolContext().resource(database)
