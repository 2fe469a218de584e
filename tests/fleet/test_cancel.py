import asyncio

import pytest

from tests.support.fleet import all_events, app, ask, call, first, outcomes, shown, until
from turnfleet import NotFound
from turnfleet.testing import Call, Reply, Thinking, Unclosed


def never():
    return asyncio.Event()


async def assert_goes_on(running):
    running.api.script = ["Still here."]
    assert (await ask(running, "Hello?")).text == "Still here."


async def test_cancel_closes_the_stream_and_keeps_the_text_that_was_shown(fleet):
    running = await fleet(app(), [Reply(Thinking("A story."), Unclosed("Once upon"), never())])
    turn = await running.client.send("a", "Tell a story", conversation="c")
    await first(turn, "text")

    assert await running.client.cancel("c", "bored") == 1

    result = await turn.result()
    assert (result.status, result.reason, result.text) == ("cancelled", "bored", "Once upon")
    assert result.usage.prompt_tokens > 0
    await until(lambda: running.api.open_streams == 0)
    assert shown(await all_events(turn)) == "Once upon"
    kept = (await running.client.messages("c")).messages[-1]
    assert (kept.text, kept.interrupted) == ("Once upon", True)
    await assert_goes_on(running)
    assert b"Once upon" in running.api.requests[1].raw and b"interrupted" in running.api.requests[1].raw


@pytest.mark.parametrize(
    "streamed",
    [(), (Unclosed(Thinking("Hm")),), (Thinking("Hm"), Unclosed(" ")), (Unclosed(Call("write", '{"label": "a')),)],
    ids=["nothing", "half a thought", "blank text", "half a call"],
)
async def test_a_conversation_goes_on_whatever_had_streamed_at_the_cancel(fleet, bench, streamed):
    running = await fleet(bench.app(), [Reply(*streamed, never())])
    turn = await running.client.send("a", "hi", conversation="c")
    await until(lambda: running.api.open_streams)

    assert await turn.cancel()

    assert (await turn.result()).status == "cancelled"
    await assert_goes_on(running)
    assert bench.trace == []


async def test_cancel_in_mid_stream_interrupts_the_reads_and_starts_no_write(fleet, bench):
    running = await fleet(bench.app(), [Reply(call("read", "a", held=True), call("write", "b"), "So", never())])
    turn = await running.client.send("a", "hi", conversation="c")
    await first(turn, "text")
    await bench.reached("+a")

    await turn.cancel()

    assert outcomes(await all_events(turn)) == {"a": "interrupted", "b": "not_run"}
    await bench.reached("!a")
    await assert_goes_on(running)
    assert bench.trace == ["+a", "!a"]


async def test_an_interrupted_write_is_unknown_also_when_its_turn_was_parked(fleet, bench, park_at_once):
    running = await fleet(bench.app(), [Reply(call("write", "a", held=True), call("write", "b"))])
    turn = await running.client.send("a", "hi", conversation="c")
    await bench.reached("+a")
    await until(lambda: not running.coordinators[0].leases)

    await turn.cancel()

    assert outcomes(await all_events(turn)) == {"a": "unknown", "b": "not_run"}
    result = await turn.result()
    assert (result.status, [unknown.name for unknown in result.unknown_calls]) == ("cancelled", ["write"])
    await bench.reached("!a")
    await assert_goes_on(running)


async def test_a_call_that_is_not_interruptible_finishes_before_the_turn_ends(fleet, bench):
    commit = bench.tool("commit", interruptible=False)
    running = await fleet(bench.app(commit), [Reply(call("commit", "a", held=True), call("write", "b"))])
    turn = await running.client.send("a", "hi", conversation="c")
    await bench.reached("+a")

    assert await turn.cancel()
    await first(turn, "tool_result", outcome="not_run")
    assert not await turn.cancel()
    bench.release("a")

    assert outcomes(await all_events(turn)) == {"a": "ok", "b": "not_run"}
    result = await turn.result()
    assert (result.status, result.unknown_calls, bench.contexts["a"][0].cancelled) == ("cancelled", (), False)
    await assert_goes_on(running)


async def test_a_call_that_no_worker_had_taken_never_runs(fleet, bench):
    running = await fleet(bench.app(), [Reply(call("write", "a")), Reply(call("write", "b")), "Done."], tool_workers=0)
    turn = await running.client.send("a", "hi", conversation="c")
    await first(turn, "message")

    await turn.cancel()
    await running.add_tool_worker()

    assert outcomes(await all_events(turn)) == {"a": "not_run"}
    await ask(running)
    assert bench.trace == ["+b", "-b"]


async def test_cancel_reaches_a_tool_while_no_coordinator_is_up(fleet, bench):
    running = await fleet(bench.app(), [Reply(call("write", "a", held=True))])
    turn = await running.client.send("a", "hi", conversation="c")
    await bench.reached("+a")
    await running.drain(running.coordinators[0])

    await turn.cancel()
    await bench.reached("!a")

    await running.add_coordinator()
    assert (await turn.result()).status == "cancelled"


async def test_queued_turns_are_cancelled_with_no_worker_up_and_never_reach_the_model(fleet):
    running = await fleet(app(), coordinators=0, tool_workers=0)
    turns = [await running.client.send("a", "withdrawn", conversation="c") for _ in range(2)]

    assert await running.client.cancel("c") == 2

    for turn in turns:
        *before, event = await all_events(turn)
        assert [each.code for each in before] == ["queued"] * (turn is turns[1])
        assert (event.result.status, await all_events(turn, after=event.id)) == ("cancelled", [])
    await running.add_coordinator()
    await assert_goes_on(running)
    assert b"withdrawn" not in running.api.requests[0].raw


async def test_withdrawing_a_queued_turn_leaves_its_neighbours_alone(fleet):
    go_on = asyncio.Event()
    running = await fleet(app(), lambda request: Reply("re: ", go_on, request.prompt))
    one, two, three = [await running.client.send("a", text, conversation="c") for text in ("1", "2", "3")]
    await first(one, "text")

    assert await two.cancel()

    assert (await two.result()).status == "cancelled"
    go_on.set()
    assert [shown(await all_events(turn)) for turn in (one, two, three)] == ["re: 1", "", "re: 3"]
    assert [message.text for message in (await running.client.messages("c")).messages] == ["1", "re: 1", "3", "re: 3"]


async def test_cancelling_a_conversation_ends_the_running_turn_and_the_queued_ones(fleet):
    running = await fleet(app(), [Reply("Well", never())])
    turns = [await running.client.send("a", "hi", conversation="c") for _ in range(3)]
    await first(turns[0], "text")

    assert await running.client.cancel("c") == 3

    assert [(await turn.result()).status for turn in turns] == ["cancelled"] * 3
    await assert_goes_on(running)


async def test_a_cancel_that_comes_too_late_changes_nothing(fleet):
    running = await fleet(app(), ["Done."])
    turn = await running.client.send("a", "hi", conversation="c")
    result = await turn.result()

    assert (await turn.cancel(), await running.client.cancel("c")) == (False, 0)

    assert await running.client.turn("c", turn.id).result() == result
    await assert_goes_on(running)
    with pytest.raises(NotFound):
        await running.client.cancel("no such conversation")
