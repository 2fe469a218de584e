import asyncio

import pytest

from tests.policy.support import asked, in_view, paying, send, take_over
from tests.support.fleet import app, ask
from turnfleet import Conflict, Hooks, NotFound
from turnfleet.testing import Reply, Thinking


def echoes(request):
    if request.prompt == "pay" and request.step == 0:
        return paying(1)
    return Reply(Thinking("Hm."), request.prompt[:10].upper())


async def chat(running, *texts):
    turns = [await send(running, text, idempotency_key=text) for text in texts]
    await turns[-1].result()
    return turns


@pytest.mark.parametrize("where", [{"partitions": 4}, {"redis_url": None}], ids=["partitions", "fake"])
async def test_a_fork_goes_on_from_any_turn_and_leaves_its_source_alone(fleet, where):
    running = await fleet(app(), echoes, **where)
    turns = await chat(running, *"abc")
    source = await running.client.messages("c")
    await take_over(running)

    for count, turn in enumerate(turns, 1):
        fork = await running.client.fork("c", turn.id, into=f"fork {count}")
        await ask(running, "x", conversation=fork)
        assert in_view(running) == [*"aAbBcC"[: 2 * count], "x"]
    assert await running.client.messages("c") == source


async def test_a_fork_can_be_forked_at_a_turn_that_it_has_inherited_and_outlives_its_source(fleet):
    running = await fleet(app(), echoes)
    a, _ = await chat(running, *"ab")
    child = await running.client.fork("c")
    await running.client.delete("c")
    await ask(running, "x", conversation=await running.client.fork(child, a.id))

    assert in_view(running) == [*"aAx"]


async def test_a_fork_has_the_state_of_its_turn_and_the_context_unless_it_gets_another(fleet, till):
    seen = []
    hooks = Hooks(input_submitted=lambda ctx, _: seen.append((ctx.state.get("paid"), ctx.context["user"])))
    running = await fleet(till.app(hooks=hooks), echoes)
    once = await send(running, "pay", context={"user": "Al"})
    await ask(running, "pay")
    await ask(running, conversation=await running.client.fork("c", once.id))
    await ask(running, conversation=await running.client.fork("c", context={"user": "Bo"}))

    assert (seen[2:], till.paid) == ([(1, "Al"), (2, "Bo")], [1, 1])


async def test_a_fork_takes_along_neither_a_running_turn_nor_its_approval_nor_a_waiting_input(fleet, till):
    running = await fleet(till.app(approval=True), echoes)
    await chat(running, "a")
    unfinished = [await send(running, "pay")]
    [approval] = await asked(running.client)
    unfinished.append(await send(running, "also", when_busy="steer"))
    for turn in unfinished:
        with pytest.raises(Conflict, match="has ended"):
            await running.client.fork("c", turn.id)

    fork = await running.client.fork("c")
    with pytest.raises(NotFound):
        await running.client.approve(fork, approval.call_id)
    await ask(running, "x", conversation=fork)
    assert (in_view(running), till.paid) == ([*"aAx"], [])


async def test_the_fork_of_a_conversation_that_a_person_has_is_the_agents_again(fleet):
    running = await fleet(app(), echoes)
    await chat(running, "a")
    await running.client.handover("c")
    await running.drain(running.coordinators[0])
    silent, _ = [await send(running, text, idempotency_key=text) for text in "bc"]
    await running.add_coordinator()
    await silent.result()
    fork = await running.client.fork("c", silent.id)

    assert (await ask(running, "c", conversation=fork, idempotency_key="c")).reason == "end_turn"
    assert in_view(running)[-2] == "[The conversation is yours again.]"
    assert (await ask(running)).reason == "handed_over"


async def test_a_log_of_several_pages_is_forked_whole(fleet):
    running = await fleet(app(), lambda _: "Noted.")
    turns = await chat(running, *"ab")
    await asyncio.gather(*(running.client.set_model("c", None) for _ in range(1100)))
    turns += await chat(running, *"cd")
    fork = await running.client.fork("c", turns[2].id)

    assert (await running.client.messages(fork)).messages == (await running.client.messages("c")).messages[:6]


async def test_a_fork_needs_its_turn_and_replaces_nothing(fleet):
    running = await fleet(app(), echoes)
    await chat(running, "a")
    for missing in (("d",), ("c", "no such turn")):
        with pytest.raises(NotFound):
            await running.client.fork(*missing)
    with pytest.raises(Conflict, match="exists already"):
        await running.client.fork("c", into="c")
