"""Who has lost a lease can do no harm, and who is merely busy does not lose it."""

from tests.crashes.app import app_with, hang, pay
from tests.crashes.stage import SHORT_LEASE, outcomes_of, statuses_of
from tests.support.fleet import all_events, first, log_of, until
from tests.support.proxy import LOOPBACK, Proxy
from turnfleet import tool
from turnfleet_broker import records


async def test_a_coordinator_that_was_stopped_past_its_lease_writes_nothing(start):
    stage = await start(coordinators=0, lease_seconds=SHORT_LEASE)
    sleeper = await stage.processes.coordinator()
    plan = "wait:x pay:w | wait:y"
    turn = await stage.send(plan, "c")
    await first(turn, "text")
    sleeper.pause()
    stage.model.gates["x"].set()  # its reply, with a write in it, now waits in its socket
    await stage.fleet.add_coordinator()
    await first(turn, "text", text="Step 1.")

    def written():
        return [stage.redis.xrange(stage.key(kind, "c")) for kind in ("log", "live")]

    before = written()
    sleeper.resume()
    await sleeper.said("claim lost")
    assert written() == before

    stage.model.gates["y"].set()
    assert await statuses_of(turn) == ["completed"]
    assert len(stage.ledger.began("w")) == 1


async def test_a_tool_worker_that_was_stopped_past_its_lease_only_adds_a_late_result(start):
    stage = await start(tool_workers=0, lease_seconds=SHORT_LEASE)
    sleeper = await stage.processes.tool_worker()
    stage.ledger.hold("r", "w")
    reading, paying = await stage.send("read:r", "reading"), await stage.send("pay:w pay:next", "paying")
    await stage.began("r", "w")
    sleeper.pause()
    offered = await stage.send("pay:offered")  # the hint goes to the sleeper
    await first(offered, "message")
    await stage.fleet.add_tool_worker()
    await stage.began("r", times=2)
    stage.ledger.release("r", "w")
    assert await outcomes_of(paying) == ["unknown", "not_run"]
    assert await statuses_of(reading, offered) == ["completed"] * 2
    read_log, pay_log = await log_of(stage.fleet, "reading"), await log_of(stage.fleet, "paying")

    sleeper.resume()
    await sleeper.terminate()
    assert await sleeper.exit_code() == 0

    assert await log_of(stage.fleet, "reading") == read_log
    *unchanged, late = await log_of(stage.fleet, "paying")
    assert (unchanged, type(late), late.outcome) == (pay_log, records.LateResult, "ok")
    assert (len(stage.ledger.began("w")), stage.ledger.began("next")) == (1, [])
    assert len(stage.ledger.began("offered")) <= 1


async def test_a_tool_that_blocks_the_loop_keeps_its_lease_until_its_timeout(start):
    stage = await start(tool_workers=0, lease_seconds=SHORT_LEASE)
    worker = await stage.processes.tool_worker()
    stage.ledger.hold("patient", "blocking", "frozen")
    neighbour = await stage.send("pay:patient")
    await stage.began("patient")
    blocking = await stage.send("block:blocking")
    await stage.began("blocking")
    await stage.leases_pass(4.5)  # after three it would count as stuck, and one later lose its leases
    assert await worker.probe("/healthz") == 200
    stage.ledger.release("patient", "blocking")
    assert await outcomes_of(neighbour) + await outcomes_of(blocking) == ["ok", "ok"]

    assert await outcomes_of(await stage.send("freeze:frozen")) == ["unknown"]
    assert await worker.probe("/healthz") == 503


async def test_a_long_step_and_a_long_call_keep_their_leases(start):
    stage = await start(coordinators=2, tool_workers=2, lease_seconds=SHORT_LEASE)
    stage.ledger.hold("w")
    calling, streaming = await stage.send("hang:w"), await stage.send("wait:x")
    await stage.began("w")
    await stage.leases_pass(2.5)
    stage.ledger.release("w")
    stage.model.gates["x"].set()
    assert await outcomes_of(calling) == ["ok"]
    assert "discard" not in [event.type for event in await all_events(streaming)]


async def test_a_call_whose_take_is_answered_late_keeps_its_lease(start):
    """As when a neighbour blocks the loop just after the request has gone out."""
    stage = await start(app_with(pay), lease_seconds=SHORT_LEASE)
    shard = stage.fleet.tool_workers[0].namespace.partitions[0]
    run = shard.run

    async def slow_to_hear(script, *args, **options):
        answer = await run(script, *args, **options)
        if script == "take_calls" and answer[1]:
            await stage.leases_pass(2)
        return answer

    await until(lambda: not stage.fleet.tool_workers[0].takes)
    shard.run = slow_to_hear
    assert await outcomes_of(await stage.send("pay:w")) == ["ok"]


async def test_only_the_primary_that_the_worker_uses_can_stop_its_calls(start, real_redis, monkeypatch):
    """After a failover, the heartbeat may still be asking the old one."""
    stage = await start(lease_seconds=SHORT_LEASE)
    stage.ledger.hold("w")
    await stage.send("pay:w", "c")
    await stage.began("w")
    [worker] = stage.fleet.tool_workers
    [job] = worker.leases
    with Proxy(real_redis.port) as new_primary, monkeypatch.context() as patch:
        patch.setattr(worker.namespace.topology, "primary", lambda slot: (LOOPBACK, new_primary.port))
        stage.redis.delete(stage.key("open", "c"))
        await stage.leases_pass(0.6)
        assert not job.revoked
    await until(lambda: job.revoked)


async def test_a_consumer_that_has_died_fails_the_liveness_probe(start):
    stage = await start(coordinators=0, tool_workers=0, lease_seconds=SHORT_LEASE)
    worker = await stage.processes.tool_worker()
    assert await worker.probe("/healthz") == 200
    stage.redis.set(f"{stage.prefix}calls:default", "not a stream")
    await worker.said("a consumer has died; the process is no longer live")
    assert (await worker.probe("/healthz"), await worker.probe("/readyz")) == (503, 503)


async def test_hung_threads_in_every_slot_fail_the_liveness_probe(start):
    impatient = tool(hang.__wrapped__, timeout=0.05)
    stage = await start(app_with(impatient), tool_workers=0, lease_seconds=0.3)
    worker = await stage.fleet.add_tool_worker(concurrency=1)
    stage.ledger.hold("w")
    await stage.send("hang:w")
    await stage.began("w")
    await until(lambda: not worker.live)
    stage.ledger.release("w")
    await until(lambda: worker.live)
    assert len(stage.ledger.finished("w")) == 1
