"""During a deploy, workers differ in what they have."""

import pytest

from tests.crashes.app import app_with, pay, put, read
from tests.crashes.stage import SHORT_LEASE, outcomes_of, results_of, statuses_of
from tests.support.fleet import first, log_of, until
from turnfleet import Limits, ToolContext, tool
from turnfleet_broker import records

OLD, NEW = app_with(read), app_with(read, put, pay)
HASTY_LEASE = 0.3
"""Work waits three leases for a worker that nobody has heard of."""


async def test_a_coordinator_leaves_an_agent_that_it_lacks_to_one_that_has_it(start):
    stage = await start(OLD)
    await stage.fleet.add_coordinator(app_with(read, name="b"), concurrency=1)
    turns = [await stage.send(f"read:r{n}", agent="b") for n in range(6)]
    assert await statuses_of(*turns) == ["completed"] * 6
    assert set(stage.model.asked.values()) == {1}


async def test_a_turn_waits_for_its_agent_and_says_so(start):
    stage = await start(coordinators=0)
    turn = await stage.send("hi", agent="b")
    await stage.fleet.add_coordinator()
    assert "'b'" in (await first(turn, "status", code="no_coordinator")).message
    await stage.fleet.add_coordinator(app_with(name="b"))
    assert await statuses_of(turn) == ["completed"]


async def test_a_turn_fails_with_the_reason_once_its_agent_is_gone(start):
    stage = await start(app_with(name="b"), lease_seconds=HASTY_LEASE)
    await stage.fleet.drain(stage.fleet.coordinators[0])
    await stage.fleet.add_coordinator(OLD)
    result = await (await stage.send("hi", agent="b")).result()
    assert (result.status, result.reason) == ("failed", "no coordinator has the agent 'b'")


async def park_before_a_new_tool(stage):
    """A turn that began on the new version, and will ask for a tool that the old one lacks."""
    stage.ledger.hold("r")
    turn = await stage.send("read:r | pay:w")
    await stage.began("r")
    await stage.fleet.drain(stage.fleet.coordinators[0])
    return turn


async def test_a_turn_that_began_with_a_tool_stays_with_coordinators_that_have_it(start):
    stage = await start(NEW)
    turn = await park_before_a_new_tool(stage)
    await stage.fleet.add_coordinator(OLD)
    await until(lambda: stage.redis.exists(f"{stage.prefix}idle:turns"))  # first in line
    await stage.fleet.add_coordinator(NEW)
    stage.ledger.release("r")
    assert await outcomes_of(turn) == ["ok", "ok"]


async def test_a_call_fails_with_the_reason_once_no_coordinator_has_its_tool(start):
    stage = await start(NEW, lease_seconds=SHORT_LEASE)
    turn = await park_before_a_new_tool(stage)
    await stage.fleet.add_coordinator(OLD)
    stage.ledger.release("r")
    _, refused = await results_of(turn)
    assert refused.outcome == "not_run"
    assert "there is no tool 'pay'" in refused.content


async def test_a_tool_worker_leaves_a_tool_that_it_lacks_to_one_that_has_it(start):
    stage = await start(NEW, tool_workers=0)
    await stage.fleet.add_tool_worker(OLD)
    await stage.fleet.add_tool_worker(NEW, concurrency=1)
    turns = [await stage.send(f"pay:w{n}") for n in range(6)]
    assert [await outcomes_of(turn) for turn in turns] == [["ok"]] * 6
    assert [len(stage.ledger.began(f"w{n}")) for n in range(6)] == [1] * 6


async def test_a_call_fails_with_the_reason_if_no_tool_worker_has_its_tool(start):
    stage = await start(NEW, tool_workers=0, lease_seconds=HASTY_LEASE)
    await stage.fleet.add_tool_worker(OLD)
    [refused] = await results_of(await stage.send("pay:w"))
    assert (refused.outcome, refused.content) == ("not_run", "Did not run: no worker of pool 'default' has pay.")


async def put_by_number(ctx: ToolContext, name: int):
    raise AssertionError("its input does not fit")


@pytest.mark.parametrize(
    "successor",
    [read, tool(put.__wrapped__), tool(put_by_number, name="put", idempotent=True)],
    ids=["is gone", "is no longer idempotent", "takes other input"],
)
async def test_a_write_that_has_run_is_never_said_not_to_have_though_its_tool(start, successor):
    stage = await start(NEW, lease_seconds=0.5)
    stage.ledger.hold("i")
    turn = await stage.send("put:i", "c")
    await stage.began("i")
    await stage.crash(stage.fleet.tool_workers[0])
    await stage.fleet.add_tool_worker(app_with(successor))
    assert await outcomes_of(turn) == ["unknown"]
    assert len(await log_of(stage.fleet, kind=records.CallRequeued)) <= 2  # not once for each time it was passed on


async def test_a_write_that_is_being_passed_on_ends_with_its_failed_sibling(start):
    @tool(concurrency_safe=True, abort_siblings=True)
    async def fail(name: str):
        await until(lambda: stage.held("calls:other", lacking))
        raise ValueError(name)

    elsewhere = tool(pay.__wrapped__, concurrency_safe=True, pool="other")
    stage = await start(app_with(fail, elsewhere), tool_workers=0)
    lacking = await stage.fleet.add_tool_worker(app_with(tool(read.__wrapped__, pool="other")))
    await stage.fleet.add_tool_worker(pools=["default"])
    assert await outcomes_of(await stage.send("fail:f pay:w")) == ["error", "not_run"]


async def test_a_call_for_an_empty_pool_waits_and_says_so(start):
    stage = await start(tool_workers=0)
    turn = await stage.send("pay:w")
    assert "'default'" in (await first(turn, "status", code="no_tool_worker")).message
    await stage.fleet.add_tool_worker()
    assert await outcomes_of(turn) == ["ok"]


async def test_a_call_for_a_pool_whose_last_worker_has_just_left_says_so_too(start):
    stage = await start(lease_seconds=1.5)  # its offer outlasts the first look at the pool
    await stage.fleet.drain(stage.fleet.tool_workers[0])
    assert await first(await stage.send("pay:w"), "status", code="no_tool_worker")


async def test_a_call_for_an_empty_pool_ends_at_the_queue_timeout(start):
    stage = await start(app_with(pay, limits=Limits(queue_timeout=2.2)), tool_workers=0)  # parked by then
    [expired] = await results_of(await stage.send("pay:w"))
    assert expired.content == "Did not run: no worker of pool 'default' took it within 2.2 s."
    assert stage.length("calls:default") == 0
