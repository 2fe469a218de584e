"""Work that keeps killing its worker is set aside, and the work around it is not."""

import asyncio
import signal

from tests.crashes.stage import outcomes_of, results_of, statuses_of
from tests.support.fleet import until
from turnfleet_broker.runtime.role import with_suspects


async def test_a_call_that_kills_its_workers_is_set_aside_and_its_neighbours_are_not(start):
    stage = await start(tool_workers=0)
    names = ["r0", "r1", "r2"]
    stage.ledger.hold(*names)
    poison = await stage.send("crash:p")
    innocents = [await stage.send(f"read:{name}") for name in names]
    await until(lambda: stage.length("calls:default") == 4)

    for deaths in range(5):
        if deaths == 2:
            assert stage.length("calls:default:suspect") == 4
            stage.ledger.release(*names)
        stage.ledger.hold("p")
        worker = await stage.processes.tool_worker()
        await stage.began("p", times=deaths + 1)
        assert len(stage.held("calls:default:suspect")) == (deaths >= 2)
        stage.ledger.release("p")
        assert await worker.exit_code() == -signal.SIGKILL
        await stage.expire(worker, *with_suspects("calls:default"))

    await stage.fleet.add_tool_worker()
    [set_aside] = await results_of(poison)
    assert set_aside.is_error
    assert "set aside after 5 workers died" in set_aside.content
    assert [await outcomes_of(turn) for turn in innocents] == [["ok"]] * 3


async def crash_coordinator_at(stage, plan, times, step=0):
    coordinator = await stage.fleet.add_coordinator()
    await stage.asked(plan, step, times)
    await stage.crash(coordinator)


async def test_a_turn_that_kills_its_coordinators_is_set_aside_and_its_neighbours_are_not(start):
    stage = await start(coordinators=0)
    poison, after_it = await stage.send("wait:never", "c"), await stage.send("hi", "c")
    innocents = [await stage.send("wait:x") for _ in range(3)]
    for deaths in range(5):
        if deaths == 2:
            stage.model.gates["x"].set()
        coordinator = await stage.fleet.add_coordinator()
        await stage.asked("wait:never", times=deaths + 1)
        assert len(coordinator.leases) == (4 if deaths < 2 else 1)
        await stage.crash(coordinator)

    await stage.fleet.add_coordinator()
    result = await poison.result()
    assert (result.status, result.reason) == ("failed", "it was set aside after 5 coordinators died while holding it")
    assert await statuses_of(after_it, *innocents) == ["completed"] * 4


async def test_those_whom_a_suspect_takes_with_it_become_suspects_at_worst(start):
    stage = await start(coordinators=0)
    poison = await stage.send("wait:never")
    for deaths in range(2):
        await crash_coordinator_at(stage, "wait:never", deaths + 1)
    innocent = await stage.send("wait:x")
    for deaths in range(2):
        coordinator = await stage.fleet.add_coordinator()
        await stage.asked("wait:never", times=deaths + 3)
        await stage.asked("wait:x", times=deaths + 1)
        await stage.crash(coordinator)
    assert stage.length("turns:suspect") == 2
    stage.model.gates["x"].set()
    await crash_coordinator_at(stage, "wait:never", 5)

    await stage.fleet.add_coordinator()
    assert await statuses_of(poison, innocent) == ["failed", "completed"]


async def test_progress_clears_a_turn_of_suspicion(start):
    stage = await start(coordinators=0)
    plan = "wait:x read:r | wait:y"
    turn = await stage.send(plan)
    for step, gate in enumerate("xy"):
        for deaths in range(4):
            await crash_coordinator_at(stage, plan, deaths + 1, step)
        stage.model.gates[gate].set()
    await stage.fleet.add_coordinator()
    assert await statuses_of(turn) == ["completed"]


async def test_a_turn_that_kills_whoever_loads_it_is_ended_unread(start, monkeypatch):
    async def load_for_ever(driver):
        await asyncio.Event().wait()

    stage = await start(coordinators=0)
    turn = await stage.send("hi")
    monkeypatch.setattr("turnfleet_worker.driver.Driver.run", load_for_ever)
    for _ in range(7):
        coordinator = await stage.fleet.add_coordinator()
        await until(coordinator.leases.__len__)
        await stage.crash(coordinator)
    await stage.fleet.add_coordinator()
    result = await turn.result()
    assert result.status == "failed"
    assert "7 coordinators died" in result.reason
