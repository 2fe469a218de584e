import asyncio

import pytest

from tests.support.fleet import all_events, call, first, outcomes, until
from turnfleet.testing import Call, Reply


@pytest.fixture
def app(bench):
    return bench.app(
        bench.tool("check", read_only=True, abort_siblings=True),
        bench.tool("append", concurrency_safe=True),
    )


async def test_a_failure_interrupts_reads_lets_a_write_finish_and_starts_nothing_more(fleet, bench, app):
    together = call("read", "a", held=True), call("append", "b", held=True), call("check", "c", held=True, fails=True)
    running = await fleet(app, [Reply(*together, call("write", "d"), call("read", "e")), "Carrying on."])
    turn = await running.client.send("a", "hi")
    await bench.reached("+a", "+b", "+c")

    bench.release("c")
    await bench.reached("!a")
    bench.release("b")

    ended = outcomes(await all_events(turn))
    assert ended == {"a": "interrupted", "b": "ok", "c": "error", "d": "not_run", "e": "not_run"}
    assert bench.trace[3:] == ["-c", "!a", "-b"]
    assert [(result.text, result.is_error) for result in running.api.requests[1].results] == [
        ("Had started, and was interrupted: the call to check (toolu_c) failed.", True),
        ("b done", False),
        ("c failed", True),
        ("Did not run: the call to check (toolu_c) failed.", True),
        ("Did not run: the call to check (toolu_c) failed.", True),
    ]
    assert (await turn.result()).text == "Carrying on."


async def test_a_failure_in_mid_stream_stops_the_calls_that_are_yet_to_be_written(fleet, bench, app):
    go_on = asyncio.Event()
    reply = Reply(call("check", "a", fails=True), go_on, call("read", "b"), call("write", "c"))
    running = await fleet(app, [reply, Reply(call("write", "d")), "Done."])
    turn = await running.client.send("a", "hi")
    await first(turn, "tool_result")

    go_on.set()

    assert outcomes(await all_events(turn)) == {"a": "error", "b": "not_run", "c": "not_run", "d": "ok"}
    assert bench.trace == ["+a", "-a", "+d", "-d"]


async def test_a_sibling_that_is_queued_for_a_worker_never_starts(fleet, bench, app):
    reply = Reply(call("check", "a", held=True, fails=True), call("read", "b"))
    running = await fleet(app, [reply, "Done."], tool_workers=0)
    await running.add_tool_worker(concurrency=1)
    turn = await running.client.send("a", "hi")
    await first(turn, "message")

    bench.release("a")

    assert outcomes(await all_events(turn)) == {"a": "error", "b": "not_run"}
    assert bench.trace == ["+a", "-a"]


async def test_siblings_are_interrupted_while_no_coordinator_is_up(fleet, bench, app):
    running = await fleet(app, [Reply(call("read", "a", held=True), call("check", "b", held=True, fails=True))])
    turn = await running.client.send("a", "hi")
    await first(turn, "message")
    await bench.reached("+a", "+b")
    await running.drain(running.coordinators[0])

    bench.release("b")

    await until(lambda: "!a" in bench.trace)
    assert bench.contexts["a"][0].cancelled


async def test_invalid_input_counts_as_a_failure(fleet, bench, app):
    running = await fleet(app, [Reply(Call("check", {"label": 7}, id="toolu_a"), call("write", "b")), "Done."])

    events = await all_events(await running.client.send("a", "hi"))

    assert outcomes(events) == {"a": "not_run", "b": "not_run"}
    assert "check (toolu_a) failed" in running.api.requests[1].results[1].text
    assert bench.trace == []


async def test_a_success_aborts_nothing(fleet, app):
    running = await fleet(app, [Reply(call("check", "a"), call("write", "b")), "Done."])

    assert outcomes(await all_events(await running.client.send("a", "hi"))) == {"a": "ok", "b": "ok"}
