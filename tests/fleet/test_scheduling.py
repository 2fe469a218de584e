import asyncio

from tests.support.fleet import all_events, ask, call, first, log_of, outcomes
from turnfleet import Limits
from turnfleet.testing import Reply
from turnfleet_broker.records import CallDispatched, CallEnded, Replied
from turnfleet_broker.transcript import position_of


async def schedule_of(running):
    """The first reply as the log has it: "reply", "+0" when its first call is dispatched, "-0" when that ends."""
    marks = []
    for record in await log_of(running, kind=Replied | CallDispatched | CallEnded):
        if isinstance(record, Replied):
            marks.append("reply")
        else:
            marks.append(f"{'+' if isinstance(record, CallDispatched) else '-'}{position_of(record.call)}")
    return marks[:-1]


async def test_only_the_leading_reads_start_while_the_reply_streams(fleet, bench):
    go_on = asyncio.Event()
    calls = call("read", "a"), call("write", "b"), call("read", "c")
    running = await fleet(bench.app(), [Reply(*calls, "That is all", go_on), "Done."])
    turn = await running.client.send("a", "hi", conversation="c")
    await first(turn, "text")
    await first(turn, "tool_result")

    go_on.set()
    await turn.result()

    assert await schedule_of(running) == ["+0", "-0", "reply", "+1", "-1", "+2", "-2"]


async def test_safe_neighbours_run_together_and_any_other_call_runs_alone(fleet, bench):
    tools = bench.tool("append", concurrency_safe=True), bench.tool("scan", read_only=True, concurrency_safe=False)
    names = {"a": "read", "b": "append", "c": "write", "d": "scan", "e": "read", "f": "read"}
    reply = Reply(*(call(name, label, held=True) for label, name in names.items()))
    running = await fleet(bench.app(*tools), [reply, "Done."])
    turn = await running.client.send("a", "hi", conversation="c")

    for batch in ("ab", "c", "d", "ef"):
        await bench.reached(*(f"+{label}" for label in batch))
        for label in reversed(batch):
            bench.release(label)
            await first(turn, "tool_result", tool_use_id=f"toolu_{label}")
    await turn.result()

    marks = [mark for mark in await schedule_of(running) if mark != "reply"]
    assert marks == ["+0", "+1", "-1", "-0", "+2", "-2", "+3", "-3", "+4", "+5", "-5", "-4"]
    assert [result.text for result in running.api.requests[1].results] == [f"{label} done" for label in names]


async def test_ten_calls_run_together_by_default(fleet, bench):
    labels = "abcdefghijk"
    running = await fleet(bench.app(), [Reply(*(call("read", label, held=True) for label in labels)), "Done."])
    turn = await running.client.send("a", "hi", conversation="c")
    await first(turn, "message")
    await bench.reached(*(f"+{label}" for label in labels[:10]))

    bench.release("c")
    await bench.reached("+k")
    bench.release(*labels)
    await turn.result()

    marks = await schedule_of(running)
    assert marks.index("-2") < marks.index("+10") < marks.index("-0")


async def test_the_agent_sets_how_many_calls_run_together(fleet, bench):
    one_by_one = bench.app(limits=Limits(concurrent_calls=1))
    running = await fleet(one_by_one, [Reply(call("read", "a"), call("read", "b")), "Done."])

    await ask(running)

    assert [mark for mark in await schedule_of(running) if mark != "reply"] == ["+0", "-0", "+1", "-1"]


async def test_a_predicate_decides_for_each_call_and_one_that_raises_is_cautious(fleet, bench):
    shell = bench.tool("shell", read_only=lambda input: {"ls": True}[input["label"]])
    go_on = asyncio.Event()
    running = await fleet(bench.app(shell), [Reply(call("shell", "ls"), call("shell", "rm"), "So", go_on), "Done."])
    turn = await running.client.send("a", "hi", conversation="c")
    await first(turn, "text")
    await first(turn, "tool_result")

    go_on.set()
    await turn.result()

    assert await schedule_of(running) == ["+0", "-0", "reply", "+1", "-1"]


async def test_an_ordinary_failure_touches_no_neighbour(fleet, bench):
    calls = call("read", "a", held=True), call("read", "b", fails=True), call("write", "c")
    running = await fleet(bench.app(), [Reply(*calls), "Done."])
    turn = await running.client.send("a", "hi")
    await first(turn, "tool_result")

    bench.release("a")

    assert outcomes(await all_events(turn)) == {"a": "ok", "b": "error", "c": "ok"}
