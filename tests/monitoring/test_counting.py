"""What coordinators count of turns and calls: each thing once, and from zero."""

import asyncio
import re

import pytest

from tests.monitoring.declared import sample
from tests.support.fleet import MODEL, ask, call, first, until
from tests.support.processes import ROOT
from turnfleet.testing import Call, Fault, Reply
from turnfleet_broker.records import Traits
from turnfleet_worker.loop import round
from turnfleet_worker.tally import time_saved


@pytest.fixture
def start(fleet, bench, name):
    def start_fleet(script, **settings):
        tools = bench.tool("check", read_only=True, abort_siblings=True), bench.tool("own", pool=name, read_only=True)
        return fleet(bench.app(*tools, name=name), script, **settings)

    return start_fleet


@pytest.fixture
def count(name):
    return lambda metric, **labels: sample(metric, agent=name, **labels)


async def test_counters_exist_before_their_first_event(start, count, name):
    await start([])

    assert count("turns_total", status="failed") == 0
    assert count("calls_total", tool="write", outcome="unknown") == 0
    assert count("sibling_aborts_total", tool="check") == 0
    assert count("model_calls_total", model=MODEL, outcome="overloaded") == 0
    assert count("tokens_total", model=MODEL, kind="cache_read") == count("cost_usd_total", model=MODEL) == 0
    assert count("compactions_total", stage="autocompact", trigger="threshold", outcome="failed") == 0
    assert count("compaction_breaker_trips_total") == count("hook_failures_total", hook="before_tool") == 0
    assert sample("takeovers_total", stream=f"calls:{name}") == sample("tool_stop_seconds_count", pool=name) == 0
    sources = "".join(path.read_text() for path in (ROOT / "worker").rglob("*.py"))
    transitions = set(re.findall(r'Transition\("(\w+)"', sources))
    assert {sample("transitions_total", agent=name, name=each) for each in transitions} == {0}


async def test_calls_are_counted_once_though_another_coordinator_folds_them_again(start, count, name):
    rounds = Reply(call("read", "a"), call("read", "b", fails=True), Call("made_up")), Reply(call("write", "c"))
    running = await start([rounds[0], Fault(500, headers={"retry-after": "0"}), rounds[1], "Done.", "Again."])
    await ask(running, agent=name)
    await running.drain(running.coordinators[0])
    await running.add_coordinator()
    await ask(running, agent=name)
    await until(lambda: count("turns_total", status="completed") == 2)

    ended = ("read", "ok"), ("read", "error"), ("unknown", "not_run"), ("write", "ok")
    assert [count("calls_total", tool=tool, outcome=outcome) for tool, outcome in ended] == [1, 1, 1, 1]
    assert (count("batch_size_count"), count("batch_size_sum")) == (2, 4)
    assert [count("model_calls_total", model=MODEL, outcome=each) for each in ("ok", "server_error")] == [4, 1]
    assert count("turn_duration_seconds_count") == 2
    assert count("sibling_aborts_total", tool="read") == count("cancel_latency_seconds_count") == 0


async def test_sibling_aborts_are_laid_to_the_tool_that_failed(start, bench, count, name):
    together = call("read", "done"), call("own", "a", held=True), call("check", "b", held=True, fails=True)
    running = await start([Reply(*together, call("write", "c")), "Carrying on."])
    turn = await running.client.send(name, "hi")
    await first(turn, "tool_result")
    await bench.reached("+a", "+b")

    bench.release("b")

    await until(lambda: count("turns_total", status="completed") and sample("tool_stop_seconds_count", pool=name))
    assert [count("sibling_aborts_total", tool=each) for each in ("check", "own", "read", "write")] == [2, 0, 0, 0]


async def test_a_cancel_is_timed_and_aborts_no_sibling(start, bench, count, name):
    running = await start([Reply(call("write", "a", held=True), call("check", "b"))])
    await running.client.send(name, "hi", conversation="c")
    await bench.reached("+a")

    await running.client.cancel("c")

    await until(lambda: count("turns_total", status="cancelled"))
    assert count("cancel_latency_seconds_count") == 1
    assert count("cancel_latency_seconds_sum") < count("turn_duration_seconds_sum")
    assert count("calls_total", tool="write", outcome="unknown") == 1
    assert count("sibling_aborts_total", tool="write") == count("sibling_aborts_total", tool="check") == 0


async def test_turns_withdrawn_while_no_coordinator_ran_are_counted_by_one_of_them(start, count, name):
    running = await start(["Hi."], partitions=2, lease_seconds=1)
    await running.drain(running.coordinators[0])
    for conversation in "ccdef":
        await running.client.send(name, "hi", conversation=conversation)
    for conversation in "cde":
        await running.client.cancel(conversation)

    await asyncio.gather(running.add_coordinator(), running.add_coordinator())

    await until(lambda: count("turns_total", status="cancelled") >= 4 and sample("conversations", state="idle") == 4)
    assert (count("turns_total", status="cancelled"), count("cancel_latency_seconds_count")) == (4, 0)


async def test_time_is_saved_by_a_read_that_ends_before_its_reply_and_not_by_a_write(start, bench, count, name):
    go_on = asyncio.Event()
    running = await start(
        [Reply(call("write", "w"), "And so on."), Reply(call("read", "a", held=True), go_on), "Done."]
    )
    await running.client.send(name, "hi")
    await bench.reached("+a")
    assert count("mid_stream_saved_seconds_total") == 0
    await asyncio.sleep(0.05)  # the time to be saved

    bench.release("a")
    await bench.reached("-a")
    await until(lambda: not running.tool_workers[0].leases)
    go_on.set()

    await until(lambda: count("turns_total", status="completed"))
    assert 0.04 < count("mid_stream_saved_seconds_total") <= count("turn_duration_seconds_sum")


def ran(began, ended, read_only=True, concurrency_safe=True):
    traits = Traits(read_only=read_only, concurrency_safe=concurrency_safe)
    return round.Call("", traits=traits, dispatched=True, dispatched_at=began, ended_at=ended)


@pytest.mark.parametrize(
    ("calls", "saved"),
    [
        ([ran(2, 5)], 3),
        ([ran(8, 15)], 2),
        ([ran(1, 5), ran(2, 4)], 4),
        ([ran(2, 5), ran(10, 13)], 0),
        ([ran(1, 4, concurrency_safe=False), ran(4, 6), ran(5, 6)], 5),
        ([ran(2, 5), ran(10, 90, read_only=False), ran(90, 99)], 3),
    ],
    ids=["ends early", "runs on", "side by side", "the last is as slow", "one after another", "before a write"],
)
def test_time_saved_is_how_much_later_the_reads_would_have_ended(calls, saved):
    assert time_saved(calls, replied_at=10) == saved
