"""On SIGTERM, work is finished or handed over. The leases are long: a test that had to wait for one would time out."""

import asyncio
import itertools

import pytest

from tests.crashes.app import app_with, pay, read
from tests.crashes.stage import SHORT_LEASE, outcomes_of, statuses_of
from tests.support.fleet import all_events, first, shown, until
from tests.support.servers import Server
from turnfleet import Settings, tool


async def test_a_coordinator_finishes_its_step_hands_over_and_takes_nothing_new(start):
    stage = await start(coordinators=0)
    leaver = await stage.processes.coordinator()
    stage.ledger.hold("w")
    streaming, calling = await stage.send("wait:x read:r"), await stage.send("pay:w")
    await stage.asked("wait:x read:r")
    await stage.began("w")

    await leaver.terminate()
    assert (await leaver.probe("/healthz"), await leaver.probe("/readyz")) == (200, 503)
    await until(lambda: not stage.redis.exists(f"{stage.prefix}idle:turns"))
    new = await stage.send("new")
    stage.model.gates["x"].set()
    assert await leaver.exit_code() == 0
    assert stage.model.asked == {("wait:x read:r", 0): 1, ("pay:w", 0): 1}
    assert stage.held("turns") == []

    stage.ledger.release("w")
    await stage.fleet.add_coordinator()
    assert await statuses_of(streaming, calling, new) == ["completed"] * 3
    assert set(stage.model.asked.values()) == {1}


async def test_a_tool_worker_lets_its_calls_finish_and_takes_nothing_new(start):
    stage = await start(tool_workers=0)
    leaver = await stage.processes.tool_worker()
    stage.ledger.hold("w", "thread")
    turns = [await stage.send("pay:w"), await stage.send("hang:thread")]
    await stage.began("w", "thread")

    await leaver.terminate()
    await until(lambda: not stage.redis.exists(f"{stage.prefix}idle:calls:default"))
    turns.append(await stage.send("pay:new"))
    await until(lambda: stage.length("calls:default") == 3)
    stage.ledger.release("w", "thread")
    assert await leaver.exit_code() == 0
    assert stage.ledger.began("new") == []

    await stage.fleet.add_tool_worker()
    assert [await outcomes_of(turn) for turn in turns] == [["ok"]] * 3


def test_a_tool_worker_drains_for_its_longest_timeout():
    slow, slower = tool(read.__wrapped__, timeout=300), tool(pay.__wrapped__, timeout=900, pool="other")
    assert app_with(slow, slower).tool_worker(Settings()).drain_seconds == 900
    assert app_with(slow, slower).tool_worker(Settings(), ["default"]).drain_seconds == 300


async def test_a_tool_worker_without_tools_drains(start):
    stage = await start(app_with())
    [worker] = stage.fleet.tool_workers
    await stage.fleet.drain(worker)
    assert not worker.ready


async def test_a_rolling_restart_under_load_repeats_nothing(start):
    stage = await start(coordinators=0, tool_workers=0)
    processes, numbers, turns = stage.processes, itertools.count(), {}
    old = await asyncio.gather(processes.coordinator(), processes.tool_worker())
    restarted = asyncio.Event()

    async def converse():
        while not restarted.is_set():
            n = next(numbers)
            turns[n] = await stage.send(f"read:r{n} put:i{n} | pay:w{n}")
            await turns[n].result()

    load = asyncio.gather(*(converse() for _ in range(8)))
    await asyncio.gather(processes.coordinator(), processes.tool_worker())
    for process in old:
        await process.terminate()
        assert await process.exit_code() == 0
    restarted.set()
    await load

    assert set(stage.model.asked.values()) == {1}
    for n, turn in turns.items():
        assert (await turn.result()).steps == 3
        assert [len(stage.ledger.began(f"{kind}{n}")) for kind in "riw"] == [1, 1, 1]
        assert (await turn.result()).unknown_calls == ()


async def test_a_step_that_outlasts_the_drain_time_is_given_back(start):
    stage = await start(drain_seconds=0)
    turn = await stage.send("wait:x")
    await first(turn, "text")
    await stage.fleet.drain(stage.fleet.coordinators[0])
    stage.model.gates["x"].set()
    await stage.fleet.add_coordinator()
    assert shown(await all_events(turn)) == "Step 0."
    assert await statuses_of(turn) == ["completed"]


async def test_calls_that_outlast_the_drain_time_are_given_back(start):
    stage = await start(drain_seconds=0)
    stage.ledger.hold("r", "i", "w")
    turns = [await stage.send(plan) for plan in ("read:r", "put:i", "pay:w")]
    await stage.began("r", "i", "w")
    await stage.fleet.drain(stage.fleet.tool_workers[0])
    stage.ledger.release("r", "i", "w")
    await stage.fleet.add_tool_worker()
    assert [await outcomes_of(turn) for turn in turns] == [["ok"], ["ok"], ["unknown"]]
    assert [len(stage.ledger.began(name)) for name in "riw"] == [2, 2, 1]


async def test_tools_that_cannot_be_stopped_do_not_keep_the_process(start):
    stage = await start(tool_workers=0, lease_seconds=SHORT_LEASE)
    leaver = await stage.processes.tool_worker(drain_seconds=0)
    stage.ledger.hold("thread", "stubborn")
    turns = [await stage.send("hang:thread"), await stage.send("cling:stubborn")]
    await stage.began("thread", "stubborn")
    await leaver.terminate()
    assert await leaver.exit_code() == 0
    assert [await outcomes_of(turn) for turn in turns] == [["unknown"]] * 2


async def test_processes_exit_0_while_redis_is_down(start, tmp_path):
    with Server(tmp_path) as server:
        stage = await start(server=server, coordinators=0, tool_workers=0, lease_seconds=SHORT_LEASE)
        processes = stage.processes
        busy = await asyncio.gather(processes.coordinator(drain_seconds=0.1), processes.tool_worker(drain_seconds=0.1))
        stage.ledger.hold("thread", "w")
        for plan in ("hang:thread", "pay:w", "wait:x"):
            await stage.send(plan)
        await stage.began("thread", "w")
        await stage.asked("wait:x")
        idle = await processes.tool_worker(drain_seconds=3600)
        server.kill()
        for process in (*busy, idle):
            await process.terminate()
        assert [await process.exit_code() for process in (*busy, idle)] == [0, 0, 0]


class TestWhileAStartIsBeingConfirmed:
    """With replicas, a write waits between its start mark and its start. Here the test decides for how long."""

    @pytest.fixture
    async def waiting(self, start):
        stage = await start(drain_seconds=0)
        [worker] = stage.fleet.tool_workers
        worker.namespace.min_replicas = 1
        shard, asked, confirmed = worker.namespace.partitions[0], asyncio.Event(), asyncio.Event()
        run = shard.run

        async def slow_replica(script, *args, **options):
            answer = await run(script, *args, **options)
            if script == "confirm":
                asked.set()
                await confirmed.wait()
            return answer

        shard.run = slow_replica
        turn = await stage.send("pay:w", "c")
        await asked.wait()
        return stage, worker, turn, confirmed

    async def test_a_drain_leaves_the_write_to_another_worker(self, waiting):
        stage, worker, turn, confirmed = waiting
        drained = asyncio.create_task(stage.fleet.drain(worker))
        await until(lambda: worker.out_of_time)
        confirmed.set()
        await drained
        assert stage.ledger.began("w") == []
        await stage.fleet.add_tool_worker()
        assert await outcomes_of(turn) == ["ok"]
        assert len(stage.ledger.began("w")) == 1

    async def test_a_cancel_keeps_it_from_starting_and_the_model_is_told(self, waiting):
        stage, worker, turn, confirmed = waiting
        await turn.cancel()
        assert await outcomes_of(turn) == ["unknown"]
        await until(lambda: all(job.revoked for job in worker.leases))
        confirmed.set()
        await until(lambda: not worker.leases)
        await (await stage.send("again", "c")).result()
        assert b"whose outcome was unknown, did not run" in stage.fleet.api.requests[-1].raw
        assert stage.ledger.began("w") == []
