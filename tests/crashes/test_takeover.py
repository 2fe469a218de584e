"""After `kill -9`, the work resumes elsewhere. `benchmarks/takeover.py` measures how soon."""

import asyncio

from tests.crashes.stage import SHORT_LEASE, outcomes_of, results_of, statuses_of
from tests.support.fleet import all_events, first, shown, until


async def test_a_killed_coordinator_loses_only_the_reply_that_was_streaming(start):
    stage = await start(coordinators=0, lease_seconds=SHORT_LEASE)
    victim = await stage.processes.coordinator()
    stage.ledger.hold("running")
    plan = "read:a pay:b | wait:x"
    streaming, calling = await stage.send(plan), await stage.send("pay:running")
    listener = asyncio.create_task(all_events(streaming))
    await first(streaming, "text", text="Step 1.")
    await stage.began("running")

    await stage.fleet.add_coordinator()
    victim.kill()
    stage.model.gates["x"].set()
    stage.ledger.release("running")

    assert await statuses_of(streaming, calling) == ["completed"] * 2
    events = await listener
    assert [event.type for event in events].count("discard") == 1
    assert shown(events) == "Step 0.Step 1."
    assert stage.model.asked == {(plan, 0): 1, (plan, 1): 2, ("pay:running", 0): 1, ("pay:running", 1): 1}
    assert [len(stage.ledger.began(name)) for name in ("a", "b", "running")] == [1, 1, 1]


async def test_a_killed_tool_worker_has_only_its_repeatable_calls_repeated(start):
    stage = await start(tool_workers=0, lease_seconds=SHORT_LEASE)
    victim = await stage.processes.tool_worker()
    stage.ledger.hold("r", "i", "w")
    reading, putting = await stage.send("read:done | read:r"), await stage.send("put:i")
    paying = await stage.send("pay:w pay:next")
    await stage.began("r", "i", "w")

    await stage.fleet.add_tool_worker()
    victim.kill()
    stage.ledger.release("r", "i", "w")

    assert await outcomes_of(reading) == ["ok", "ok"]
    assert (len(stage.ledger.began("done")), len(stage.ledger.began("r"))) == (1, 2)

    assert await outcomes_of(putting) == ["ok"]
    assert stage.ledger.began("i") == stage.ledger.finished("i") * 2

    lost, following = await results_of(paying)
    assert (lost.outcome, following.outcome) == ("unknown", "not_run")
    assert "outcome unknown; it may still happen" in lost.content
    assert [call.idempotency_key for call in (await paying.result()).unknown_calls] == stage.ledger.began("w")
    assert stage.ledger.began("next") == []


async def test_a_write_that_lost_the_last_worker_of_its_pool_is_still_reported(start):
    stage = await start(lease_seconds=SHORT_LEASE)
    stage.ledger.hold("w")
    turn = await stage.send("pay:w")
    await stage.began("w")
    await stage.fleet.kill(stage.fleet.tool_workers[0])
    assert await outcomes_of(turn) == ["unknown"]


async def test_a_write_that_is_asked_for_again_after_an_unknown_outcome_has_the_same_key(start):
    stage = await start()
    stage.ledger.hold("w")
    turn = await stage.send("pay:w | pay:w")
    await stage.began("w")
    await stage.crash(stage.fleet.tool_workers[0])
    stage.ledger.release("w")
    await stage.fleet.add_tool_worker()
    assert await outcomes_of(turn) == ["unknown", "ok"]
    assert stage.ledger.began("w") == stage.ledger.finished("w") * 2


async def test_a_request_to_reap_that_was_held_up_reaps_nothing(start):
    """Redis may have stalled with the request in its hands, and then nobody could renew."""
    stage = await start()
    turn = await stage.send("wait:x")
    await stage.asked("wait:x")
    [held] = stage.held("turns")
    await until(lambda: stage.held("turns")[0]["time_since_delivered"] > 1)
    stage.redis.delete(f"{stage.prefix}consumers:turns", f"{stage.prefix}swept:turns")

    shard = (await stage.client._connections.namespace()).partitions[0]
    assert await shard.run("reap_turns", "turns", 1, (stage.redis.time()[0] - 1) * 1000) == 0
    assert stage.held("turns")[0]["message_id"] == held["message_id"]
    stage.model.gates["x"].set()
    assert await statuses_of(turn) == ["completed"]
