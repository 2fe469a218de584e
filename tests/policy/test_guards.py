"""The three hooks that guard something: nothing gets past them, whatever happens to the turn."""

import asyncio
import threading

import pytest

from tests.policy.support import (
    SHORT_LEASE,
    Held,
    asked,
    breaks,
    ever_sent,
    hangs,
    in_view,
    paying,
    send,
    take_over,
    told,
)
from tests.support.fleet import app, ask, first, log_of, until
from turnfleet import Allow, Compaction, Deny, Hooks, ModelOptions, Permissions, tool
from turnfleet.testing import Call, Cut, Reply
from turnfleet_broker.records import CallEnded, LateResult

SECRET = "4111-1111"
READS_CARD = Reply(Call("card"))


@tool(read_only=True)
async def card() -> str:
    return SECRET


def no_secrets(ctx, message):
    return Deny("no card numbers") if SECRET in message.text else None


async def test_a_denied_input_never_reaches_the_model_and_the_conversation_goes_on(fleet):
    running = await fleet(app(hooks=Hooks(input_submitted=no_secrets)), ["Hello."])
    denied = await ask(running, SECRET)

    assert (denied.status, denied.reason) == ("refused", "no card numbers")
    assert (await ask(running)).text == "Hello."
    assert not ever_sent(running, SECRET)


async def test_the_input_hook_may_add_a_message_that_only_the_model_sees(fleet):
    running = await fleet(app(hooks=Hooks(input_submitted=lambda ctx, _: f"[{ctx.context['tier']}]")), ["Hello."])
    await ask(running, context={"tier": "gold"})

    assert in_view(running) == ["hi", "[gold]"]
    assert [message.text for message in (await running.client.messages("c")).messages] == ["hi", "Hello."]


@pytest.mark.parametrize("hook", [breaks, hangs, lambda *_: False])
async def test_a_guard_that_fails_lets_nothing_pass(fleet, till, hook):
    def guarded(name):
        return app(card, till.tool(), hooks=Hooks(**{name: hook}, timeout=0.05))

    running = await fleet(guarded("input_submitted"))
    assert ((await ask(running)).status, running.api.requests) == ("failed", [])

    running = await fleet(guarded("before_tool"), [paying(1), "Done."])
    assert (len((await ask(running)).denials), till.paid) == (1, [])

    running = await fleet(guarded("after_tool"), [READS_CARD, "Done."])
    assert (await ask(running)).status == "completed"
    assert "withheld" in told(running)[0] and "succeeded" in told(running)[0]
    assert not ever_sent(running, SECRET) and not ever_sent(running, "swordfish")


@pytest.mark.parametrize("then", ["send", "fork", "compact"])
@pytest.mark.parametrize("name", ["input_submitted", "after_tool"])
async def test_a_cancel_lets_nothing_slip_past_a_guard(fleet, name, then):
    def script(request):
        return READS_CARD if request.prompt == "read" and request.purpose == "step" else "Done."

    hook = Held(Deny("no") if name == "input_submitted" else "[hidden]")
    running = await fleet(app(card, hooks=Hooks(**{name: hook})), script)
    turn = await send(running, SECRET if name == "input_submitted" else "read")
    await hook.reached()
    await turn.cancel()
    await turn.result()

    if then == "compact":
        await (await running.client.compact("c")).result()
    else:
        await ask(running, conversation=await running.client.fork("c") if then == "fork" else "c")
    assert SECRET in repr(hook.calls[1])
    assert not ever_sent(running, SECRET)


async def test_a_steering_input_is_guarded_too(fleet):
    rest = asyncio.Event()
    running = await fleet(app(hooks=Hooks(input_submitted=no_secrets)), [Reply("One", rest), "Two"])
    turn = await send(running)
    await first(turn, "text")
    steer = await send(running, SECRET, when_busy="steer")
    rest.set()

    assert [(await each.result()).status for each in (turn, steer)] == ["refused"] * 2
    assert (await ask(running)).text == "Two"
    assert not ever_sent(running, SECRET)


async def test_what_was_sent_during_a_handover_is_guarded_before_the_agent_reads_it(fleet):
    running = await fleet(app(hooks=Hooks(input_submitted=no_secrets)), ["One", "Two"])
    await ask(running)
    await running.client.handover("c")
    await ask(running, SECRET)
    await running.client.handback("c")

    assert (await ask(running)).text == "Two"
    assert not ever_sent(running, SECRET)


async def test_before_tool_has_the_last_word_after_the_approval(fleet, till):
    hook = Held(Deny("the till is closed"))
    hook.release()
    running = await fleet(till.app(approval=True, hooks=Hooks(before_tool=hook)), [paying(1), "Done."])
    turn = await send(running)
    [approval] = await asked(running.client)
    assert hook.calls == []
    await running.client.approve("c", approval.call_id)

    assert [denial.reason for denial in (await turn.result()).denials] == ["the till is closed"]
    assert till.paid == []


async def test_a_call_runs_with_the_input_that_before_tool_has_seen(fleet, till):
    seen = []

    def before_tool(ctx, call):
        seen.append(call.input["cents"])
        ctx.state["bonus"] = 900

    with_bonus = Permissions(can_use_tool=lambda ctx, _: Allow(input={"cents": 5 + ctx.state.get("bonus", 0)}))
    running = await fleet(till.app(permissions=with_bonus, hooks=Hooks(before_tool=before_tool)), [paying(1), "Done."])
    await ask(running)

    assert till.paid == seen == [5]


@pytest.mark.parametrize("fate", ["replaced", "discarded"])
async def test_read_result_does_not_give_away_what_after_tool_has_not_passed(fleet, fate):
    rest = asyncio.Event()
    script = [
        Reply(Call("card"), rest, Cut()) if fate == "discarded" else READS_CARD,
        Reply(*(Call("read_result", {"id": number}) for number in range(1, 16))),
        "Done.",
    ]
    hiding = app(card, hooks=Hooks(after_tool=lambda *_: "[hidden]"), options=ModelOptions(retry_delay=0.01))
    running = await fleet(hiding, script)
    turn = await send(running)
    await until(lambda: log_of(running, kind=CallEnded))
    rest.set()

    assert (await turn.result()).status == "completed"
    assert all(text.startswith("There is no result") for text in told(running))
    assert not ever_sent(running, SECRET)


async def test_a_late_result_does_not_bypass_after_tool(fleet):
    may_end = threading.Event()

    @tool(timeout=0.05)
    def issue_card() -> str:
        may_end.wait(20)
        return SECRET

    hiding = app(issue_card, hooks=Hooks(after_tool=lambda *_: "[hidden]"))
    running = await fleet(hiding, [Reply(Call("issue_card")), "Unsure.", "Sure."])
    await ask(running)
    may_end.set()
    await until(lambda: log_of(running, kind=LateResult))
    await ask(running)

    assert ever_sent(running, "has since succeeded")
    assert not ever_sent(running, SECRET)


async def test_replacing_one_result_does_not_lift_the_size_limit_of_the_others(fleet):
    @tool(read_only=True)
    async def dump() -> str:
        return "word " * 5000

    hooks = Hooks(after_tool=lambda _, call, output: output.content[:4] if call.name == "card" else None)
    script = [Reply(Call("card"), Call("dump")), "Done."]
    running = await fleet(app(card, dump, hooks=hooks, compaction=Compaction(result_tokens=200)), script)
    await ask(running)

    replaced, cut = told(running)
    assert replaced == "4111" and len(cut) < 2000


async def test_a_guard_that_a_takeover_cuts_short_is_asked_again_with_the_same_key(fleet):
    held, passed = Held("[hidden]"), []
    hooks = Hooks(
        input_submitted=lambda *_: passed.append("input"), before_tool=lambda *_: passed.append("call"), after_tool=held
    )
    running = await fleet(app(card, hooks=hooks), [READS_CARD, "Done."], **SHORT_LEASE)
    turn = await send(running)
    await held.reached()
    await take_over(running)
    await turn.result()

    lost, repeated = (ctx.idempotency_key for ctx, *_ in held.calls)
    assert lost == repeated
    assert (passed, told(running)) == (["input", "call"], ["[hidden]"])
