import asyncio

import pytest

from tests.policy.support import SHORT_LEASE, Held, breaks, codes, in_view, paying, send, take_over
from tests.support.fleet import all_events, app, ask, call, first, log_of, take_until
from turnfleet import Conflict, Hooks, Limits, NotFound
from turnfleet.testing import Reply
from turnfleet_broker.records import Notice

SOON_IDLE = Limits(idle_timeout=0.05)


async def until_closed(running, after=None):
    def ends_idle_turn(event):
        return event.type == "result" and event.result.reason == "idle_timeout"

    async with asyncio.timeout(20):
        return await take_until(running.client.follow("c", after=after), ends_idle_turn)


async def closings(running, conversation="c"):
    return sum(notice.code == "closed" for notice in await log_of(running, conversation, Notice))


async def test_a_cancel_gives_its_reason_and_lets_an_uninterruptible_write_finish_across_a_takeover(fleet, bench):
    refund = bench.tool("refund", interruptible=False)
    running = await fleet(bench.app(refund), [Reply(call("refund", "a", held=True), call("write", "b"))], **SHORT_LEASE)
    turn = await send(running)
    await bench.reached("+a")
    await running.client.cancel("c", "the customer hung up")
    await take_over(running)
    bench.release("a")

    result = (await all_events(turn))[-1].result
    assert (result.status, result.reason, result.unknown_calls) == ("cancelled", "the customer hung up", ())
    assert bench.trace == ["+a", "-a"]


@pytest.mark.parametrize("fails", [False, True])
async def test_a_silent_conversation_is_closed_and_a_message_opens_it_again(fleet, fails):
    called = []
    hooks = Hooks(idle=lambda ctx: called.append(ctx.context) or (breaks() if fails else None))
    running = await fleet(app(hooks=hooks, limits=SOON_IDLE), ["One", "Two"])
    await ask(running, context={"customer": "u9"})
    events = await until_closed(running)
    assert (codes(events), called) == (["closed"], [{"customer": "u9"}])

    await ask(running, "back")
    assert in_view(running) == ["hi", "One", "back"]
    assert codes(await until_closed(running, events[-1].id)) == ["reopened", "closed"]


async def test_a_conversation_that_waits_for_a_person_is_not_idle(fleet, till):
    running = await fleet(till.app(True, limits=SOON_IDLE), ["One", paying(1), "One"])
    await ask(running, conversation="handed over")
    await running.client.handover("handed over")
    await ask(running, conversation="handed over")
    closed_before = await closings(running, "handed over")
    await first(await send(running, conversation="approval"), "approval_requested")

    await ask(running)  # its timeout runs out after theirs would
    await until_closed(running)
    assert (await closings(running, "handed over"), await closings(running, "approval")) == (closed_before, 0)


@pytest.mark.parametrize("last", ["compact", "withdraw", "handback"])
async def test_the_idle_timeout_runs_whatever_happened_last(fleet, last):
    rest = asyncio.Event()
    running = await fleet(app(limits=SOON_IDLE), [Reply("One", rest), "Short."], **SHORT_LEASE)
    turn = await send(running, "word " * 500)
    await first(turn, "text")
    if last == "handback":
        await running.client.handover("c")
        await (await running.client.say("c", "Hello", by="Bo")).result()
        await running.client.handback("c")
    elif last == "compact":
        await running.client.compact("c")
        rest.set()
    else:
        second = await send(running)
        (coordinator := running.coordinators[0]).drain()  # so that it ends the first turn, and leaves the second
        rest.set()
        await running.drain(coordinator)
        await second.cancel()
        await running.add_coordinator()

    assert codes(await until_closed(running))[-1] == "closed"


@pytest.mark.parametrize("when_busy", ["steer", "interrupt", "reject"])
async def test_closing_does_not_make_a_conversation_busy(fleet, when_busy):
    hook = Held()
    running = await fleet(app(hooks=Hooks(idle=hook), limits=SOON_IDLE), ["One", "Two"])
    await ask(running)
    await hook.reached()
    turn = await send(running, when_busy=when_busy)
    hook.release()

    events = await all_events(turn)
    assert (codes(events), events[-1].result.text) == (["queued", "reopened"], "Two")


async def test_the_idle_hook_survives_a_takeover(fleet):
    hook = Held()
    running = await fleet(app(hooks=Hooks(idle=hook), limits=SOON_IDLE), ["One"], **SHORT_LEASE)
    await ask(running)
    await hook.reached()
    await take_over(running)

    assert (codes(await until_closed(running)), len(hook.calls)) == (["closed"], 2)


async def test_after_a_handover_the_agent_is_silent_and_after_the_handback_it_has_both_sides_in_view(fleet):
    running = await fleet(app(), [Reply("Well", asyncio.Event()), "As Bo said."])
    client, turn = running.client, await send(running)
    await first(turn, "text")
    await client.handover("c", "the customer is upset", by="Bo")
    assert ((await turn.result()).status, (await turn.result()).reason) == ("cancelled", "the customer is upset")
    assert "by Bo: the customer is upset" in (await first(turn, "status", code="handed_over")).message

    await take_over(running)
    assert (await ask(running, "Anyone?")).reason == "handed_over"
    await (await client.say("c", "I am here.", by="Bo")).result()
    assert running.api.served == 1

    await client.handback("c", "Be brief.")
    await take_over(running)
    assert (await ask(running, "Thanks.")).text == "As Bo said."
    seen = "\n".join(in_view(running))
    assert sorted(parts := ["Anyone?", "I am here.", "Be brief.", "Thanks."], key=seen.index) == parts
    assert [(each.role, each.author, each.text) for each in (await client.messages("c")).messages[2:4]] == [
        ("user", "", "Anyone?"),
        ("assistant", "Bo", "I am here."),
    ]


async def test_what_is_sent_during_a_handover_is_recorded_and_never_answered_however_late_it_starts(fleet):
    running = await fleet(app(), ["One", "Two"])
    await ask(running)
    await running.drain(running.coordinators[0])
    await running.client.handover("c")
    turns = [await send(running, how, when_busy=how) for how in ("queue", "steer", "interrupt", "reject")]
    await running.client.handback("c")
    turns.append(await send(running))
    await running.add_coordinator()

    assert [(await turn.result()).reason for turn in turns] == ["handed_over"] * 4 + ["end_turn"]
    assert {"queue", "steer", "interrupt", "reject"} < set(in_view(running))


async def test_a_handover_also_silences_the_inputs_that_were_waiting(fleet, bench):
    running = await fleet(bench.app(), [Reply(call("write", "a", held=True), call("write", "b"))])
    await send(running)
    await bench.reached("+a")
    waiting = [await send(running, when_busy=how) for how in ("queue", "steer")]
    await running.client.handover("c")

    assert [(await turn.result()).reason for turn in waiting] == ["handed_over"] * 2
    assert "+b" not in bench.trace


async def test_a_person_can_speak_only_in_a_conversation_that_is_theirs(fleet):
    running = await fleet(app(), ["One"])
    with pytest.raises(NotFound):
        await running.client.handover("c")
    await ask(running)
    for hand in (running.client.handover, running.client.handback):
        await hand("c")
        await hand("c")

    with pytest.raises(Conflict):
        await running.client.say("c", "Hello", by="Bo")
    events = await take_until(running.client.follow("c"), lambda event: codes([event]) == ["handed_back"])
    assert codes(events) == ["handed_over", "handed_back"]
