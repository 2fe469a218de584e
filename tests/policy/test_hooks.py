import pytest

from tests.policy.support import SHORT_LEASE, Held, breaks, codes, hangs, in_view, paying, send, take_over
from tests.support.fleet import all_events, app, ask, first
from turnfleet import Hooks
from turnfleet.testing import Fault, Reply

LONG = "word " * 500
NAMES = ("input_submitted", "before_tool", "after_tool", "stop", "turn_ended", "before_compaction", "after_compaction")


async def compact(running):
    return await (await running.client.compact("c")).result()


async def test_each_hook_is_called_once_and_in_order(fleet, till):
    called = []
    hooks = Hooks(**{name: lambda _, *given, name=name: called.append((name, given)) for name in NAMES})
    running = await fleet(till.app(hooks=hooks), [paying(1), "Done.", "A summary."])
    result = await ask(running, LONG)
    await compact(running)

    assert tuple(name for name, _ in called) == NAMES
    (message,), (call,), (same_call, output), (answer,), (ended,), (), () = (given for _, given in called)
    assert (message.text, call.input, output.outcome, output.content) == (LONG, {"cents": 1}, "ok", "paid 1")
    assert (same_call, answer, ended) == (call, "Done.", result)


async def test_the_compaction_hooks_instruct_the_summary_and_add_a_message_after_it(fleet):
    hooks = Hooks(before_compaction=lambda _: "Keep order ids.", after_compaction=lambda _: "[The order is A17.]")
    running = await fleet(app(hooks=hooks), ["One", "A summary.", "Two"])
    await ask(running, LONG)
    await compact(running)
    assert b"Keep order ids." in running.api.requests[-1].raw

    await ask(running)
    assert in_view(running)[1:] == ["[The order is A17.]", "hi"]


async def test_the_compaction_hooks_also_surround_one_that_nobody_asked_for(fleet):
    called = []
    hooks = Hooks(
        before_compaction=lambda _: called.append("before"), after_compaction=lambda _: called.append("after")
    )
    running = await fleet(app(hooks=hooks, context_window=4000), lambda _: "Noted.")
    while "compacted" not in [event.type for event in await all_events(await send(running, LONG))]:
        assert called == []

    assert called == ["before", "after"]


async def test_a_stop_hook_sends_the_model_back_a_bounded_number_of_times_in_each_turn(fleet):
    running = await fleet(app(hooks=Hooks(stop=lambda _, text: f"Not {text}.", max_returns=2)), [*"123456"])
    events = await all_events(await send(running))

    assert in_view(running) == ["hi", "1", "Not 1.", "2", "Not 2."]
    assert (events[-1].result.status, events[-1].result.text, codes(events)) == ("completed", "3", ["stop_hook"] * 2)
    assert (await ask(running)).text == "6"


async def test_a_stop_hook_does_not_lift_a_limit_or_leave_its_message_behind(fleet):
    running = await fleet(app(hooks=Hooks(stop=lambda *_: "Again."), max_steps=1), ["One", "Two"])

    assert [(await ask(running)).reason for _ in range(2)] == ["max_steps"] * 2
    assert in_view(running) == ["hi", "One", "hi"]


@pytest.mark.parametrize(
    ("answer", "status"), [(Fault(403), "failed"), (Reply("No", stop_reason="refusal"), "refused")]
)
async def test_after_an_api_error_the_stop_hook_is_not_asked_but_turn_ended_is_told(fleet, answer, status):
    called = []
    hooks = Hooks(stop=lambda *_: "Again.", turn_ended=lambda _, result: called.append(result.status))
    running = await fleet(app(hooks=hooks), [answer])

    assert [(await ask(running)).status] == called == [status]
    assert running.api.served == 1


async def test_an_input_that_steers_while_the_stop_hook_runs_does_not_take_the_next_answer_past_it(fleet):
    hook = Held()
    running = await fleet(app(hooks=Hooks(stop=hook)), ["One", "Two"])
    turn = await send(running)
    await hook.reached()
    steer = await send(running, "also", when_busy="steer")
    await running.client.set_model("c", None)  # a round trip, in which the coordinator hears of the input
    assert await steer.status() == "queued"
    hook.release()

    assert (await turn.result()).text == "Two"
    assert [text for _, text in hook.calls] == ["One", "Two"]


@pytest.mark.parametrize("hook", [breaks, hangs])
async def test_a_hook_that_guards_nothing_is_skipped_if_it_fails(fleet, hook):
    hooks = Hooks(stop=hook, turn_ended=hook, before_compaction=hook, after_compaction=hook, timeout=0.05)
    running = await fleet(app(hooks=hooks), ["Done.", "A summary."])

    assert (await ask(running, LONG)).status == "completed"
    assert (await compact(running)).reason == "compacted"


async def test_turn_ended_is_told_of_a_cancelled_turn(fleet, till):
    ended = []
    running = await fleet(till.app(True, hooks=Hooks(turn_ended=lambda _, result: ended.append(result))), [paying(1)])
    turn = await send(running)
    await first(turn, "approval_requested")
    await turn.cancel("changed my mind")

    assert [await turn.result()] == ended
    assert ended[0].reason == "changed my mind"


async def test_hooks_of_different_conversations_never_share_an_idempotency_key(fleet):
    keys = set()
    running = await fleet(app(hooks=Hooks(turn_ended=lambda ctx, _: keys.add(ctx.idempotency_key))), ["One", "Two"])
    for conversation in "cd":
        await ask(running, conversation=conversation, idempotency_key="m1")

    assert len(keys) == 2


async def test_a_takeover_during_turn_ended_changes_neither_the_result_nor_the_count_of_returns(fleet):
    held = Held()
    hooks = Hooks(stop=lambda *_: "Again.", max_returns=1, turn_ended=held)
    running = await fleet(app(hooks=hooks), ["One", "Two"], **SHORT_LEASE)
    turn = await send(running)
    await held.reached()
    await take_over(running)

    assert [await turn.result()] * 2 == [result for _, result in held.calls]
    assert running.api.served == 2
