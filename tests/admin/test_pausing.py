import asyncio

import pytest

from tests.admin.helpers import EVERYTHING, exported, ids, named, reaches, stored
from tests.support.fleet import MODEL, all_events, app, ask, call, first, log_of, until
from turnfleet import Agent, InvalidRequest
from turnfleet.testing import Call, Reply
from turnfleet_broker.client.admin import Affected, Selection
from turnfleet_broker.records import CallDispatched, CallRequeued, Notice

VIP = Selection(labels={"plan": "vip"})
BY_NAME_AND_BY_RULE = pytest.mark.parametrize("selection", [named("c"), Selection(agent="a")], ids=["name", "rule"])


async def test_a_rule_holds_new_conversations_and_no_others(fleet):
    running = await fleet(app(), lambda request: "Hello.", partitions=3)
    client = running.client
    assert (await client.admin.pause(VIP)).count == 0

    turns = [await client.send("a", "hi", conversation=f"c{n}", labels={"plan": "vip"}) for n in range(6)]
    for turn in turns:
        await reaches(client, "paused", turn.conversation)
    assert (await ask(running, conversation="other")).text == "Hello."
    assert len(running.api.requests) == 1
    assert (await client.admin.status()).pauses == [VIP]

    report = await client.admin.resume(VIP)
    assert (report.count, report.notes) == (6, ["This lifts the pause of label plan='vip'."])
    assert {(await turn.result()).text for turn in turns} == {"Hello."}
    assert (await client.admin.status()).pauses == []


async def test_in_mid_turn_a_running_write_finishes_and_the_next_waits(fleet, bench):
    running = await fleet(bench.app(), [Reply(call("write", "a", held=True), call("write", "b")), "Done."])
    turn = await running.client.send("a", "hi", conversation="c")
    await bench.reached("+a")

    assert (await running.client.admin.pause(named("c"))).sample == [Affected("default", "c")]
    bench.release("a")
    await reaches(running.client, "paused")
    assert bench.trace == ["+a", "-a"]

    await running.client.admin.resume(named("c"))
    assert (await turn.result()).text == "Done."
    assert bench.trace == ["+a", "-a", "+b", "-b"]


async def test_a_reply_that_is_streaming_is_kept_and_its_write_waits(fleet, bench):
    go = asyncio.Event()
    running = await fleet(bench.app(), [Reply("One moment.", go, call("write", "a")), "Done."])
    turn = await running.client.send("a", "hi", conversation="c")
    await first(turn, "text")

    await running.client.admin.pause(EVERYTHING)
    go.set()
    await reaches(running.client, "paused")
    assert bench.trace == []

    await running.client.admin.resume(EVERYTHING)
    assert (await turn.result()).text == "Done."
    assert bench.trace == ["+a", "-a"]


async def with_a_write_in_the_queue(fleet, bench, selection):
    """It was dispatched before the pause, and a tool worker comes after it."""
    running = await fleet(bench.app(), [Reply(call("write", "a")), "Done."], tool_workers=0)
    turn = await running.client.send("a", "hi", conversation="c")
    await until(lambda: log_of(running, kind=CallDispatched))
    await running.client.admin.pause(selection)
    await running.add_tool_worker()

    async def taken():
        return not any(each.waiting + each.running for each in (await running.client.admin.status()).backlog)

    await until(taken)
    assert bench.trace == []
    await reaches(running.client, "paused")
    return running, turn


@BY_NAME_AND_BY_RULE
async def test_a_write_that_no_worker_had_taken_waits_and_then_runs_once(fleet, bench, selection):
    running, turn = await with_a_write_in_the_queue(fleet, bench, selection)

    await running.client.admin.resume(selection)

    assert (await turn.result()).text == "Done."
    assert bench.trace == ["+a", "-a"]
    assert len(await log_of(running, kind=CallRequeued)) == 1  # which starts its queue timeout afresh


async def test_that_write_can_be_cancelled_or_erased(fleet, bench, real_redis):
    running, turn = await with_a_write_in_the_queue(fleet, bench, EVERYTHING)
    await turn.cancel()
    assert (await first(turn, "tool_result")).outcome == "not_run"

    running, _ = await with_a_write_in_the_queue(fleet, bench, EVERYTHING)
    await running.client.delete("c")
    assert "default:c" not in repr(stored(real_redis.client, running.settings.namespace))


async def test_that_write_moves_with_its_conversation_and_still_waits(fleet, bench):
    source, turn = await with_a_write_in_the_queue(fleet, bench, EVERYTHING)
    target = await fleet(bench.app(), ["Done."])

    await target.client.admin.import_(await exported(source.client))
    await target.client.admin.resume(named("c"))

    result = await target.client.turn("c", turn.id).result()
    assert (result.text, list(result.unknown_calls), bench.trace) == ("Done.", [], ["+a", "-a"])


async def test_listeners_are_told_once_why_nothing_happens(fleet, bench):
    running = await fleet(bench.app(), [Reply(call("write", "a", held=True)), "Done.", "Hello."])
    client = running.client
    started = await client.send("a", "hi", conversation="c")
    await bench.reached("+a")
    await client.admin.pause(Selection(agent="a"))
    bench.release("a")
    await reaches(client, "paused")
    new = await client.send("a", "hi", conversation="new")
    await reaches(client, "paused", "new")
    assert (await first(client.turn("new", new.id), "status")).code == "paused"  # also one who comes late

    await client.admin.resume(VIP)  # both are looked at, and held again
    await reaches(client, "paused")
    assert [notice.code for notice in await log_of(running, kind=Notice)].count("paused") == 1
    await client.admin.resume(EVERYTHING)

    for turn in (started, new):
        assert [event.code for event in await all_events(turn) if event.type == "status"].count("paused") == 1


async def test_a_person_can_take_over_a_conversation_that_is_held(fleet):
    running = await fleet(app())
    client = running.client
    await client.admin.pause(EVERYTHING)
    await client.send("a", "Hello?", conversation="c")
    await reaches(client, "paused")

    await client.handover("c")

    async with asyncio.timeout(20):
        assert (await (await client.say("c", "I am here.", by="support")).result()).status == "completed"
    assert running.api.requests == []


@BY_NAME_AND_BY_RULE
async def test_a_sub_agent_is_held_and_freed_with_its_root(fleet, bench, real_redis, selection):
    helper = Agent("helper", model=MODEL, description="Helps.", tools=[bench.tool("write")])
    delegate = Reply(Call("delegate", {"agent": "helper", "prompt": "Go."}))
    running = await fleet(app(subagents=[helper]), [delegate, Reply(call("write", "a", held=True)), "Did.", "Done."])
    turn = await running.client.send("a", "hi", conversation="c")
    await bench.reached("+a")

    await running.client.admin.pause(selection)
    bench.release("a")
    await until(lambda: real_redis.client.keys(f"{running.settings.namespace}:*:held"))
    assert len(running.api.requests) == 2

    await running.client.admin.resume(selection)
    assert (await turn.result()).text == "Done."


async def test_a_paused_conversation_can_be_cancelled(fleet, bench):
    running = await fleet(bench.app(), [Reply(call("write", "a", held=True))])
    client = running.client
    turns = [await client.send("a", "hi", conversation="c") for _ in range(2)]
    await bench.reached("+a")
    await client.admin.pause(EVERYTHING)
    bench.release("a")
    await reaches(client, "paused")

    assert (await client.admin.cancel(Selection(state="paused"), "maintenance")).count == 1
    assert [((result := await turn.result()).status, result.reason) for turn in turns] == [
        ("cancelled", "maintenance")
    ] * 2
    await reaches(client, "idle")


async def test_resume_lifts_the_rules_within_it_and_names_those_that_remain(client):
    await client.send("a", "hi", conversation="c", labels={"plan": "vip"})
    both, other = Selection(agent="a", labels={"plan": "vip"}), Selection(tenant="default")
    stranger = Selection(tenant="stranger")
    for rule in (both, other, stranger):
        await client.admin.pause(rule)

    report = await client.admin.resume(Selection(agent="a"))
    assert report.notes[1] == "The pause of tenant 'default' still holds 1 of them."
    assert (await client.admin.status()).pauses == [other, stranger]
    await client.admin.resume(named("c"))
    assert (await client.admin.status()).pauses == [other, stranger]
    await client.admin.resume(EVERYTHING)
    assert (await client.admin.status()).pauses == []


async def test_the_rules_are_bounded(client):
    for number in range(100):
        await client.admin.pause(Selection(tenant=f"t{number}"))
    await client.admin.pause(Selection(tenant="t0"))
    with pytest.raises(InvalidRequest, match="at most 100"):
        await client.admin.pause(Selection(tenant="one more"))
    await client.admin.pause(EVERYTHING)


async def test_cancel_reaches_every_tenant_without_a_worker(client):
    turns = [await client.for_tenant(f"t{n % 3}").send("a", "hi") for n in range(250)]
    spared = await client.send("b", "hi")

    report = await client.admin.cancel(Selection(agent="a"))
    assert (report.count, len(report.sample)) == (250, 20)
    assert {(await turn.result()).reason for turn in turns} == {"an operator cancelled the turn"}
    assert await spared.status() == "queued"
    again = await client.admin.cancel(Selection(agent="a"))
    assert (again.count, again.skipped) == (0, 250)
    assert len(await ids(client)) == 251
