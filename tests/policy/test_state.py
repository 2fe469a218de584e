import asyncio

import pytest

from tests.policy.support import SHORT_LEASE, parked, paying, send, take_over, told
from tests.support.fleet import MODEL, app, ask, first, log_of, until
from turnfleet import Hooks, ModelOptions, ToolContext, ToolError, tool
from turnfleet.testing import Call, Cut, Reply, Thinking
from turnfleet_broker.records import CallEnded

OPUS = "claude-opus-5-6"
SHOWS = Reply(Call("show"))


@tool
async def show(ctx: ToolContext) -> dict:
    return ctx.state


@tool
async def switch(ctx: ToolContext, model: str | None = None, tools: list[str] | None = None) -> None:
    ctx.set_model(model)
    ctx.set_tools(tools)


async def test_tools_and_hooks_share_a_state_that_outlasts_turns_and_coordinators(fleet, till):
    def count(ctx, *_):
        ctx.state["inputs"] = ctx.state.get("inputs", 0) + 1

    def close_the_books(ctx, _):
        ctx.state["booked"] = ctx.state.pop("paid", 0)

    hooks = Hooks(input_submitted=count, turn_ended=close_the_books)
    running = await fleet(app(till.tool(), show, hooks=hooks), [paying(1, 2), "Done.", *[SHOWS, "Done."] * 2])
    await ask(running)
    await take_over(running)

    await ask(running)
    assert told(running) == ['{"inputs":2,"booked":3}']
    await ask(running, conversation="another")
    assert told(running) == ['{"inputs":1}']


async def test_changes_of_a_parallel_batch_apply_in_call_order_also_across_a_takeover(fleet):
    slow_may_end = asyncio.Event()

    @tool(concurrency_safe=True)
    async def claim(ctx: ToolContext, name: str) -> None:
        if name == "slow":
            await slow_may_end.wait()
        ctx.state |= {"last": name, name: True}

    script = [Reply(Call("claim", {"name": "slow"}), Call("claim", {"name": "quick"}), Call("show")), "Done."]
    running = await fleet(app(claim, show), script, **SHORT_LEASE)
    turn = await send(running)
    await first(turn, "tool_result")
    await take_over(running)
    slow_may_end.set()
    await turn.result()

    assert told(running)[-1] == '{"last":"quick","slow":true,"quick":true}'


@pytest.mark.parametrize(
    ("value", "said"),
    [("fail", "it broke"), (object(), "cannot be written as JSON"), ("x" * 300_000, "256 KB")],
    ids=["failed", "not JSON", "too large"],
)
async def test_a_call_that_fails_changes_nothing(fleet, value, said):
    @tool
    async def keep(ctx: ToolContext) -> None:
        ctx.state["kept"] = value
        if value == "fail":
            raise ToolError("it broke")

    running = await fleet(app(keep, show), [Reply(Call("keep"), Call("show")), "Done."])
    await ask(running)

    assert said in told(running)[0]
    assert told(running)[1] == "{}"


async def test_a_read_of_a_discarded_reply_changes_nothing(fleet):
    @tool(read_only=True)
    async def mark(ctx: ToolContext) -> None:
        ctx.state["marked"] = True

    rest = asyncio.Event()
    script = [Reply(Call("mark"), rest, Cut()), SHOWS, "Done."]
    running = await fleet(app(mark, show, options=ModelOptions(retry_delay=0.01)), script)
    turn = await send(running)
    await until(lambda: log_of(running, kind=CallEnded))
    rest.set()
    await turn.result()

    assert told(running) == ["{}"]


async def test_a_tool_changes_the_model_and_the_tools_of_later_steps_and_turns_until_it_changes_them_back(fleet, till):
    narrow = Reply(Thinking("Hm."), Call("switch", {"model": OPUS, "tools": ["switch"]}))
    script = [narrow, paying(1), "Done.", Reply(Thinking("Hm."), Call("switch")), "Done."]
    running = await fleet(app(switch, till.tool(), options=ModelOptions(allowed_models=[OPUS])), script)
    await ask(running)
    await parked(running)
    await take_over(running)
    await ask(running)

    offered = [(request.model, "pay" in request.tools) for request in running.api.requests]
    assert offered == [(MODEL, True), *[(OPUS, False)] * 3, (MODEL, True)]
    assert till.paid == []


async def test_a_tool_gets_no_more_than_the_agent_and_the_caller_allow(fleet, till):
    script = [Reply(Call("switch", {"model": OPUS, "tools": ["pay", "nonsense"]})), "Done."]
    running = await fleet(app(switch, till.tool()), script)
    await ask(running, tools=["switch"])

    assert (running.api.requests[-1].model, list(running.api.requests[-1].tools)) == (MODEL, [])
