import asyncio

import pytest

from tests.support.fleet import MODEL, app, ask, first, until
from turnfleet import Agent, ConfigError, Conflict, Hooks, InvalidRequest, NotFound, ToolContext, caller_tool, tool
from turnfleet.testing import Call, Pause, Reply

SCHEMA = {"type": "object", "properties": {"door": {"type": "integer"}}, "required": ["door"]}
OPEN = Reply(Call("open_door", {"door": 1}))


def open_door(**options):
    return caller_tool("open_door", "Opens a door.", SCHEMA, **options)


@tool
async def book(ctx: ToolContext) -> object:
    return await ctx.ask("Which door?", SCHEMA) or "declined"


async def test_the_caller_runs_the_tool_while_the_conversation_holds_no_slot_and_outlives_a_deploy(fleet):
    running = await fleet(app(open_door()), [OPEN, "done"], tool_workers=0, lease_seconds=1)
    turn = await running.client.send("a", "hi", conversation="c")
    asked = await first(turn, "tool_requested")
    await until(lambda: not running.coordinators[0].leases)
    await running.kill(running.coordinators[0])

    for _ in range(2):
        await running.client.respond("c", asked.call_id, {"opened": asked.input["door"]})
    with pytest.raises(Conflict):
        await running.client.respond("c", asked.call_id, "something else")
    await running.add_coordinator()

    assert (await turn.result()).status == "completed"
    assert [result.text for result in running.api.requests[1].results] == ['{"opened":1}']
    assert running.api.rejected == []


async def test_a_call_that_does_not_match_the_schema_never_reaches_the_caller(fleet):
    running = await fleet(app(open_door()), [Reply(Call("open_door", {"door": "front"})), "sorry"])
    turn = await running.client.send("a", "hi")

    assert "tool_requested" not in [event.type async for event in turn.events()]
    assert "'front' is not of type 'integer'" in running.api.requests[1].results[0].text


async def test_the_callers_error_is_the_models_and_aborts_the_siblings(fleet):
    running = await fleet(app(open_door(abort_siblings=True)), [Reply(*[Call("open_door", {"door": 1})] * 2), "done"])
    turn = await running.client.send("a", "hi", conversation="c")

    await running.client.respond("c", (await first(turn, "tool_requested")).call_id, "It is stuck.", is_error=True)
    await turn.result()

    failed, aborted = running.api.requests[1].results
    assert (failed.is_error, failed.text) == (True, "It is stuck.")
    assert aborted.text.startswith("Did not run")


async def test_an_unanswered_write_is_unknown_and_a_late_answer_is_recorded(fleet):
    running = await fleet(app(open_door(timeout=0.05)), [OPEN, "done", "noted"])
    turn = await running.client.send("a", "hi", conversation="c")
    [unknown] = (await turn.result()).unknown_calls

    await running.client.respond("c", unknown.call_id, "opened")
    await ask(running)

    assert "did not answer within 0.05 s" in running.api.requests[1].results[0].text
    assert b"has since succeeded" in running.api.requests[2].raw
    assert running.api.rejected == []


async def test_the_repeat_of_an_unanswered_write_reaches_the_caller_with_the_same_key(fleet):
    other = Reply(Call("open_door", {"door": 2}))
    running = await fleet(app(open_door(timeout=0.05)), [OPEN, OPEN, other, "done"])
    turn = await running.client.send("a", "hi")

    original, repeat, another = [event async for event in turn.events() if event.type == "tool_requested"]

    assert original.call_id != repeat.call_id
    assert original.idempotency_key == repeat.idempotency_key != another.idempotency_key


async def test_a_cancel_ends_the_wait_and_a_read_can_then_no_longer_be_answered(fleet):
    running = await fleet(app(open_door(read_only=True)), [OPEN])
    turn = await running.client.send("a", "hi", conversation="c")
    asked = await first(turn, "tool_requested")

    await turn.cancel()

    assert (await turn.result()).status == "cancelled"
    with pytest.raises(NotFound):
        await running.client.respond("c", asked.call_id, "opened")


@pytest.mark.parametrize(
    ("answer", "told"), [({"door": 2}, '{"door":2}'), (None, "declined"), ({"door": "x"}, "does not match")]
)
async def test_a_running_tool_can_ask_the_caller(fleet, answer, told):
    running = await fleet(app(book), [Reply(Call("book")), "done"])
    turn = await running.client.send("a", "hi", conversation="c")
    asked = await first(turn, "input_requested")

    with pytest.raises(InvalidRequest, match="mapping"):
        await running.client.respond("c", asked.request_id, "two")
    await running.client.respond("c", asked.request_id, answer)
    await turn.result()

    assert (asked.name, asked.message, asked.schema) == ("book", "Which door?", SCHEMA)
    assert told in running.api.requests[1].results[0].text


async def test_a_call_that_is_run_again_gets_the_answers_that_it_had_and_asks_nothing_twice(fleet):
    answers = []

    @tool(idempotent=True)
    async def book_two(ctx: ToolContext) -> object:
        answers.append(await ctx.ask("Which door?", SCHEMA))
        return [answers[-1], await ctx.ask("Which door?", SCHEMA)]

    running = await fleet(app(book_two), [Reply(Call("book_two")), "done"], drain_seconds=0)
    turn = await running.client.send("a", "hi", conversation="c")

    door = 0
    async for event in turn.events():
        if event.type == "input_requested":
            if (door := door + 1) == 2:
                await running.drain(running.tool_workers[0])
                await running.add_tool_worker()
            await running.client.respond("c", event.request_id, {"door": door})

    assert answers == [{"door": 1}] * 2
    assert running.api.requests[1].results[0].text == '[{"door":1},{"door":2}]'


async def test_a_caller_tool_passes_approval_and_after_tool_like_any_other(fleet):
    hooks = Hooks(after_tool=lambda ctx, call, output: "redacted")
    running = await fleet(app(open_door(approval=True), hooks=hooks), [OPEN, "done"])
    turn = await running.client.send("a", "hi", conversation="c")
    call_id = (await first(turn, "approval_requested")).call_id

    with pytest.raises(NotFound):
        await running.client.respond("c", call_id, "too early")
    await running.client.approve("c", call_id)
    await running.client.respond("c", (await first(turn, "tool_requested")).call_id, "the code is 1234")
    await turn.result()

    assert running.api.requests[1].results[0].text == "redacted"


async def test_a_write_is_not_put_to_the_caller_in_read_only_mode(fleet):
    running = await fleet(app(open_door()), [OPEN, "done"])
    turn = await running.client.send("a", "hi", mode="read_only")

    assert "tool_requested" not in [event.type async for event in turn.events()]
    assert len((await turn.result()).denials) == 1


async def test_a_read_that_is_put_to_the_caller_in_mid_stream_leaves_the_stream_alone(fleet):
    running = await fleet(app(open_door(read_only=True)), [Reply(*OPEN.parts, Pause(0.1), "More."), "done"])
    turn = await running.client.send("a", "hi", conversation="c")
    await first(turn, "message")

    await running.client.respond("c", (await first(turn, "tool_requested")).call_id, "open")

    assert (await turn.result()).text == "done"
    assert len(running.api.requests) == 2


async def test_a_cancel_waits_for_an_uninterruptible_call_only_until_its_timeout(fleet):
    running = await fleet(app(open_door(interruptible=False, timeout=0.2)), [OPEN])
    turn = await running.client.send("a", "hi")
    await first(turn, "tool_requested")

    await turn.cancel()

    result = await asyncio.wait_for(turn.result(), 10)
    assert (result.status, len(result.unknown_calls)) == ("cancelled", 1)


async def test_a_sub_agents_requests_come_up_to_the_roots_listeners(fleet):
    child = Agent("porter", model=MODEL, tools=[open_door(), book])
    delegate = Reply(Call("delegate", {"agent": "porter", "prompt": "Go."}))
    running = await fleet(app(subagents=[child]), [delegate, Reply(*OPEN.parts, Call("book")), "did it", "done"])
    turn = await running.client.send("a", "hi", conversation="c")

    await running.client.respond("c", (await first(turn, "tool_requested")).call_id, "open")
    await running.client.respond("c", (await first(turn, "input_requested")).request_id, {"door": 3})

    assert (await turn.result()).text == "done"
    assert [result.text for result in running.api.requests[2].results] == ["open", '{"door":3}']


async def test_another_tenant_cannot_answer(fleet):
    running = await fleet(app(open_door()), [OPEN])
    asked = await first(await running.client.send("a", "hi", conversation="c"), "tool_requested")

    with pytest.raises(NotFound):
        await running.client.for_tenant("other").respond("c", asked.call_id, "open")


@pytest.mark.parametrize("schema", [{"type": "array"}, {"type": "object", "required": 1}, "object"])
def test_a_bad_schema_is_refused_at_once(schema):
    with pytest.raises(ConfigError, match="open_door"):
        caller_tool("open_door", "Opens a door.", schema)
