import asyncio

import pytest

from tests.policy.support import SHORT_LEASE, asked, codes, ever_sent, in_view, paying, send, take_over
from tests.support.fleet import all_events, app, ask, call, first, shown
from turnfleet import Conflict
from turnfleet.testing import Reply


@pytest.fixture
def busy(fleet, bench):
    """Starts a fleet whose first turn is in a write that waits to be released."""

    async def start(*script, agent=None, first_turn=None, **settings):
        script = [Reply(call("write", "w", held=True)), *script]
        running = await fleet(bench.app(**agent or {}), script, **settings)
        turn = await send(running, "first", **first_turn or {})
        await bench.reached("+w")
        return running, turn

    return start


async def test_by_default_an_input_is_queued_then_started_then_done(busy, bench):
    rest = asyncio.Event()
    running, turn = await busy("One", Reply("Two", rest))
    second = await send(running, "second")
    assert (await turn.status(), await second.status()) == ("started", "queued")
    bench.release("w")
    await first(second, "text")
    assert (await turn.status(), await second.status()) == ("done", "started")
    rest.set()

    events = await all_events(second)
    assert (events[0].code, events[1].type, events[-1].result.text) == ("queued", "turn_started", "Two")
    assert (await turn.result()).text == "One"


@pytest.mark.parametrize("takeover", [False, True])
async def test_steering_inputs_join_at_the_next_step_and_share_the_result_but_not_its_cost(busy, bench, takeover):
    running, turn = await busy("All done.", **SHORT_LEASE if takeover else {})
    steers = [await send(running, text, when_busy="steer") for text in ("also", "and")]
    if takeover:
        await take_over(running)
    bench.release("w")

    results = [await each.result() for each in (turn, *steers)]
    assert in_view(running) == ["first", "also", "and"]
    assert [(each.text, each.steps, each.cost_usd > 0) for each in results] == [
        ("All done.", 2, True),
        *[("All done.", 0, False)] * 2,
    ]
    page = await running.client.messages("c")
    assert [message.text for message in page.messages if message.text] == ["first", "also", "and", "All done."]


async def test_a_steering_input_has_the_turns_events_from_any_point_and_one_result(busy, bench):
    running, _ = await busy("All done.")
    steer, _ = [await send(running, text, when_busy="steer") for text in ("also", "and")]
    bench.release("w")
    await steer.result()  # while it runs, its text may come in other pieces
    events = await all_events(steer)

    assert (codes(events), events[1].input.text, shown(events)) == (["queued"], "also", "All done.")
    assert [event.turn for event in events if event.type == "result"] == [steer.id]
    for position, event in enumerate(events, 1):
        assert await all_events(running.client.turn("c", steer.id), event.id) == events[position:]


async def test_an_input_that_steers_during_the_final_answer_is_answered_in_the_same_turn(fleet):
    rest = asyncio.Event()
    running = await fleet(app(), [Reply("One", rest), "Two"])
    turn = await send(running)
    await first(turn, "text")
    steer = await send(running, "also", when_busy="steer")
    rest.set()

    assert [(await each.result()).text for each in (turn, steer)] == ["Two"] * 2


async def test_steering_neither_answers_nor_ends_an_approval(fleet, till):
    running = await fleet(till.app(approval=True), [paying(1), "Done."])
    await send(running)
    [approval] = await asked(running.client)
    steer = await send(running, "yes, go ahead", when_busy="steer")
    assert (await running.client.approvals(), await steer.status()) == ([approval], "queued")
    await running.client.deny("c", approval.call_id)

    assert (len((await steer.result()).denials), till.paid) == (1, [])


@pytest.mark.parametrize("terms", [{"context": {"role": "guest"}}, {"mode": "read_only"}, {"tools": ["read"]}], ids=str)
async def test_an_input_with_terms_of_its_own_does_not_act_under_those_of_the_running_turn(busy, bench, terms):
    running, turn = await busy("One", "Two", first_turn={"context": {"role": "admin"}})
    steer = await send(running, "also", when_busy="steer", **terms)
    bench.release("w")

    assert [(await each.result()).text for each in (turn, steer)] == ["One", "Two"]


@pytest.mark.parametrize("ending", ["limit_reached", "cancelled"])
async def test_an_input_that_does_not_get_to_steer_is_a_turn_of_its_own(busy, bench, ending):
    running, turn = await busy("Two", agent={"max_steps": 1})
    steer = await send(running, "also", when_busy="steer")
    if ending == "cancelled":
        await turn.cancel()
    bench.release("w")

    assert ((await turn.result()).status, (await steer.result()).text) == (ending, "Two")


@pytest.mark.parametrize("when_busy", ["queue", "steer"])
async def test_an_input_can_be_withdrawn_only_while_it_waits(busy, bench, when_busy):
    running, turn = await busy("One")
    second = await send(running, "never mind", when_busy=when_busy)
    assert (await turn.withdraw(), await second.withdraw(), await second.withdraw()) == (False, True, False)
    bench.release("w")

    assert [(await each.result()).status for each in (turn, second)] == ["completed", "cancelled"]
    assert not ever_sent(running, "never mind")


async def test_an_input_that_has_joined_cannot_be_withdrawn_but_can_cancel_the_turn(busy, bench):
    running, turn = await busy(Reply("Well", asyncio.Event()))
    steer = await send(running, "also", when_busy="steer")
    bench.release("w")
    await first(steer, "text")

    assert (await steer.withdraw(), await steer.cancel()) == (False, True)
    assert [(await each.result()).status for each in (turn, steer)] == ["cancelled"] * 2


async def test_an_interrupting_input_ends_the_turn_without_calling_its_request_off(busy, bench):
    running, turn = await busy("Two")
    second = await send(running, "second", when_busy="interrupt")

    result = await turn.result()
    assert (result.status, result.reason) == ("cancelled", "a newer message interrupted the turn")
    assert [unknown.name for unknown in result.unknown_calls] == ["write"]
    assert ((await second.result()).text, in_view(running)) == ("Two", ["first", "second"])


async def test_a_rejected_input_leaves_no_trace_and_a_repeat_of_the_running_one_is_not_rejected(busy, bench):
    running, turn = await busy("One", "Two", first_turn={"idempotency_key": "m1"})
    with pytest.raises(Conflict, match="busy"):
        await send(running, "rejected", when_busy="reject", idempotency_key="m2")
    assert (await send(running, "first", when_busy="reject", idempotency_key="m1")).id == turn.id
    bench.release("w")
    await turn.result()

    await ask(running, "second", when_busy="reject", idempotency_key="m2")
    assert in_view(running) == ["first", "One", "second"]


async def test_inputs_that_race_with_the_ends_of_turns_are_each_seen_and_answered_once(fleet):
    running = await fleet(app(), lambda _: "Noted.", coordinators=2, partitions=4)

    async def chatter(conversation):
        modes = ["steer", "steer", "queue", "steer", "interrupt"] * 4
        turns = [await send(running, f"{conversation}{n}", conversation, when_busy=how) for n, how in enumerate(modes)]
        for turn in turns:
            assert [event.type for event in await all_events(turn)].count("turn_started") == 1
        inputs = [each.text for each in (await running.client.messages(conversation)).messages if each.role == "user"]
        assert sorted(inputs) == sorted(f"{conversation}{n}" for n in range(len(modes)))

    await asyncio.gather(*map(chatter, "abcd"))
