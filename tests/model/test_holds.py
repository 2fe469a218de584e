"""A key that stops working holds the backlog, where it would otherwise fail every turn in it."""

import asyncio
from collections import Counter

import pytest

from tests.model.support import HAIKU, agent, app, goes_on, hear, listen, look, looking, quick
from tests.support.fleet import MODEL, ask, call, first, until
from turnfleet import App, Limits, Overloaded
from turnfleet.testing import Fault, Reply

QUICK_PROBES = {"lease_seconds": 2}
EXPIRED = Fault(401)


async def hold(running, fault=EXPIRED):
    """Have the model work once and then fail, and return the first turn that is held."""
    await goes_on(running, conversation="worked")
    running.api.script = lambda _: fault
    for conversation in ("first", "second"):
        assert (await ask(running, conversation=conversation)).status == "failed"
    return await held_turn(running)


async def held_turn(running, conversation="c"):
    turn = await running.client.send("a", "hi", conversation=conversation)
    await first(turn, "status", code="held")
    return turn


def steps(running):
    return sum(request.purpose == "step" for request in running.api.requests)


async def test_a_backlog_waits_without_slots_or_requests_and_runs_once_the_key_works(fleet):
    running = await fleet(app(), lambda _: "Hi.", coordinators=2, partitions=4, rejections=..., **QUICK_PROBES)
    await ask(running)
    running.api.api_key = "another"

    turns = await asyncio.gather(*(running.client.send("a", "hi") for _ in range(300)))
    news = await asyncio.gather(*map(held_or_ended, turns))
    await until(lambda: not any(each.leases for each in running.coordinators))
    assert running.api.served == 1
    running.api.api_key = None

    statuses = Counter(result.status for result in await asyncio.gather(*(turn.result() for turn in turns)))
    assert statuses == Counter("completed" if each == "held" else "failed" for each in news)
    assert statuses["failed"] <= 2


async def held_or_ended(turn):
    async for event in turn.events():
        if event.type == "status":
            return event.code
    return "ended"


@pytest.mark.parametrize(
    "fault", [Fault(402), Fault(429, message="Spent", error_code="enforced_spend_limit_reached")], ids=["402", "429"]
)
async def test_a_held_turn_says_why_and_asks_nothing(fleet, fault):
    running = await fleet(app())
    await hold(running, fault)
    asked = steps(running)

    turn = await held_turn(running, "later")

    assert fault.body("")["error"]["message"] in (await first(turn, "status")).message
    assert steps(running) == asked


async def test_the_hold_lasts_for_as_long_as_its_probes_fail(fleet):
    running = await fleet(app(), lease_seconds=1)
    turn = await hold(running)
    asked, answers = steps(running), iter([Fault(401), Fault(529)])

    running.api.script = lambda _: next(answers, "Hi.")

    heard = await hear(turn)
    assert (heard.result.status, heard.codes, steps(running)) == ("completed", ["held"], asked + 1)
    assert [(each.purpose, each.body["max_tokens"]) for each in running.api.requests[-4:-1]] == [("probe", 1)] * 3


async def test_a_fleet_that_has_never_worked_fails_its_turns(fleet):
    running = await fleet(app(), lambda _: Fault(401))

    assert [(await ask(running)).status for _ in range(5)] == ["failed"] * 5


async def test_faults_that_are_not_in_a_row_hold_nothing(fleet):
    script = ["Hi.", Fault(403), Fault(403)] * 2
    running = await fleet(app(), script)

    assert [(await ask(running)).status for _ in script] == ["completed", "failed", "failed"] * 2


async def test_replies_that_began_before_the_key_expired_do_not_put_off_the_hold(fleet):
    finish = asyncio.Event()
    running = await fleet(app(), ["Hi.", Reply("Slow", finish), *[Fault(401)] * 9])
    await ask(running)
    slow = await running.client.send("a", "hi")
    await first(slow, "text")
    assert [(await ask(running)).status for _ in range(2)] == ["failed"] * 2

    finish.set()
    await slow.result()

    assert await held_or_ended(await running.client.send("a", "hi")) == "held"


async def test_other_models_are_not_held(fleet):
    running = await fleet(app(options=quick(allowed_models=[HAIKU])))
    await hold(running)
    running.api.script = lambda request: Fault(401) if request.model == MODEL else "Hi."

    assert (await ask(running, conversation="other", model=HAIKU)).status == "completed"


async def test_a_held_turn_can_be_cancelled_or_deleted_and_then_no_longer_counts_as_queued(fleet):
    running = await fleet(app(), max_queued=2)
    cancelled = await hold(running)
    await held_turn(running, "deleted")
    with pytest.raises(Overloaded):
        await running.client.send("a", "hi")

    await cancelled.cancel()
    await running.client.delete("deleted")

    assert (await cancelled.result()).status == "cancelled"
    await held_turn(running, "c")
    await held_turn(running, "new")


async def test_a_held_turn_still_has_its_deadline(fleet):
    running = await fleet(App([agent(), agent(name="hurried", limits=Limits(deadline=0.3))]))
    await hold(running)

    heard = await asyncio.wait_for(listen(running, agent="hurried", conversation="h"), 10)

    assert heard.ending == ("limit_reached", "deadline")


async def test_a_coordinator_that_starts_during_a_hold_fails_no_turn(fleet):
    running = await fleet(app())
    await hold(running)

    await running.drain(running.coordinators[0])
    await running.add_coordinator()

    assert await held_or_ended(await running.client.send("a", "hi")) == "held"


async def test_a_turn_that_is_held_halfway_goes_on_with_a_coordinator_that_has_a_new_key(fleet, bench):
    running = await fleet(app(look, bench.tool("write")), [Reply(call("write", "w", held=True))], **QUICK_PROBES)
    halfway = await running.client.send("a", "hi")
    await bench.reached("+w")
    await hold(running)
    bench.release("w")
    await first(halfway, "status", code="held")

    await running.drain(running.coordinators[0])
    running.api.script = lambda request: request.results[0].text if request.results else looking()
    await running.add_coordinator()

    assert ((await halfway.result()).text, bench.trace) == ("w done", ["+w", "-w"])
