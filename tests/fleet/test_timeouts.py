import threading

import pytest

from tests.support.fleet import all_events, app, ask, call, outcomes, take_until
from turnfleet import ToolContext, tool
from turnfleet.testing import Call, Reply

SOON = 0.05


@pytest.fixture
def bank_answers():
    """A thread must not outlive its test."""
    yield (answers := threading.Event())
    answers.set()


async def test_a_read_that_times_out_is_stopped_and_the_turn_goes_on(fleet, bench):
    slow = bench.tool("slow", read_only=True, timeout=SOON)
    running = await fleet(bench.app(slow), [Reply(call("slow", "a", held=True), call("write", "b")), "Done."])
    turn = await running.client.send("a", "hi")

    assert outcomes(await all_events(turn)) == {"a": "timeout", "b": "ok"}
    assert bench.trace == ["+a", "!a", "+b", "-b"]
    assert running.api.requests[1].results[0].text == "Had started, and was stopped: it timed out after 0.05 s."
    assert (await turn.result()).unknown_calls == ()


async def test_a_write_that_times_out_is_unknown_and_holds_back_later_writes_but_not_reads(fleet, bench):
    reply = Reply(call("pay", "a", held=True), call("write", "b"), call("read", "c"))
    running = await fleet(bench.app(bench.tool("pay", timeout=SOON)), [reply, "Done.", "Hello."])
    turn = await running.client.send("a", "hi", conversation="c")

    assert outcomes(await all_events(turn)) == {"a": "unknown", "b": "not_run", "c": "ok"}
    paid, held_back, _ = running.api.requests[1].results
    assert paid.is_error and "outcome unknown; it may still happen" in paid.text
    assert held_back.text == "Did not run: the outcome of the call to pay (toolu_a) is unknown."
    [unknown] = (await turn.result()).unknown_calls
    assert (unknown.name, unknown.input) == ("pay", {"label": "a", "held": True})
    assert unknown.idempotency_key == bench.contexts["a"][0].idempotency_key
    assert (await ask(running)).unknown_calls == ()


async def test_a_repeat_of_an_unknown_write_carries_its_key_until_one_succeeds(fleet, bench):
    def pay(**input):
        return Reply(Call("pay", input))

    same, reordered, other = pay(label="a", held=True), pay(held=True, label="a"), pay(label="b")
    script = [same, other, reordered, "Unsure.", same, same, "Paid twice, as you asked."]
    running = await fleet(bench.app(bench.tool("pay", timeout=SOON)), script)
    await ask(running)
    bench.release("a")

    await ask(running)

    keys = [ctx.idempotency_key for ctx in bench.contexts["a"] + bench.contexts["b"]]
    assert [keys.index(key) for key in keys] == [0, 0, 0, 3, 4]


async def test_a_late_result_reaches_listeners_and_the_next_request(fleet, bank_answers):
    @tool(timeout=SOON)
    def pay(ctx: ToolContext) -> str:
        bank_answers.wait()
        return f"receipt 42, cancelled={ctx.cancelled}"

    running = await fleet(app(pay), [Reply(Call("pay")), "It may have gone through.", "It did."])
    [unknown] = (await ask(running)).unknown_calls

    bank_answers.set()

    *_, late = await take_until(running.client.follow("c"), lambda event: event.type == "tool_result" and event.late)
    assert (late.call_id, late.outcome, late.content) == (unknown.call_id, "ok", "receipt 42, cancelled=True")
    await ask(running, "Did it?")
    note = running.api.requests[2].messages[-2]["content"][0]["text"]
    assert "has since succeeded" in note and "receipt 42" in note
