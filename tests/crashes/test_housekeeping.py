"""Nothing is left behind, and nothing grows without a limit."""

import pytest

from tests.crashes.app import app_with, read
from tests.crashes.stage import SHORT_LEASE, statuses_of
from tests.support.fleet import first, until
from turnfleet import App, Limits, NotFound, Overloaded, TenantLimits

TENANT = "forgettable"
READ_WHOLE = {
    b"string": ["GET"],
    b"hash": ["HGETALL"],
    b"list": ["LRANGE", 0, -1],
    b"set": ["SMEMBERS"],
    b"zset": ["ZRANGE", 0, -1],
    b"stream": ["XRANGE", "-", "+"],
    b"none": ["EXISTS"],
}


def traces(stage):
    """The keys that name the tenant, in their name or their content, or that still count its work."""
    redis, found = stage.redis, []
    for key in redis.keys(f"{stage.fleet.settings.namespace}:*"):
        command, *arguments = READ_WHOLE[kind := redis.type(key)]
        content = redis.execute_command(command, key, *arguments)
        if TENANT in f"{key}{content}" or (kind == b"stream" and content) or key.endswith(b":bound"):
            found.append(key)
    counters = redis.hgetall(f"{stage.prefix}meta").items()
    return found + [name for name, count in counters if name.startswith(b"queued:") and count != b"0"]


@pytest.fixture
def start(start):
    async def start_as_tenant(*args, **options):
        stage = await start(*args, **options)
        stage.client = stage.client.for_tenant(TENANT)
        return stage

    return start_as_tenant


async def idle(stage):
    await (await stage.send("read:r", "c", retention=3600)).result()


async def queued(stage):
    await stage.fleet.drain(stage.fleet.coordinators[0])
    await stage.send("hi", "c")


async def queued_in_the_background(stage):
    await (await stage.send("hi", "c", priority="background")).result()
    await stage.fleet.drain(stage.fleet.coordinators[0])
    await stage.send("hi", "c", priority="background")


async def streaming(stage):
    stage.ledger.hold("r")
    await first(await stage.send("read:r wait:x", "c"), "tool_started")


async def running_a_write(stage):
    stage.ledger.hold("w")
    await first(await stage.send("pay:w", "c"), "tool_progress")


async def parked_for_a_queued_call(stage):
    await stage.fleet.drain(stage.fleet.tool_workers[0])
    await first(await stage.send("pay:w", "c"), "message")
    await stage.fleet.drain(stage.fleet.coordinators[0])


async def parked_at_its_tenants_limit(stage):
    await stage.fleet.drain(stage.fleet.coordinators[0])
    capped = App(stage.fleet.app.agents.values(), tenant_limits=TenantLimits(running_turns=1))
    coordinator = await stage.fleet.add_coordinator(capped)
    await stage.send("wait:x", "other")
    await stage.asked("wait:x")
    await stage.send("hi", "c")
    await until(lambda: stage.redis.exists(f"{stage.prefix}gates"))
    await stage.fleet.kill(coordinator)  # else it would open the gate
    await stage.client.delete("other")
    stage.redis.delete(*stage.redis.keys(f"{stage.fleet.settings.namespace}:*:running:*"))  # a grant, which expires


async def held_by_the_dead(stage):
    await running_a_write(stage)
    await stage.fleet.kill(stage.fleet.coordinators[0])
    await stage.fleet.kill(stage.fleet.tool_workers[0])


async def suspect(stage):
    await stage.send("wait:x", "c")
    await stage.asked("wait:x")
    await stage.crash(stage.fleet.coordinators[0])
    second = await stage.fleet.add_coordinator()
    await stage.asked("wait:x", times=2)
    await stage.crash(second)


@pytest.mark.parametrize(
    "make",
    [
        idle,
        queued,
        queued_in_the_background,
        streaming,
        running_a_write,
        parked_for_a_queued_call,
        parked_at_its_tenants_limit,
        held_by_the_dead,
        suspect,
    ],
)
async def test_delete_leaves_nothing_of_a_conversation_that_is(start, make):
    stage = await start()
    await make(stage)
    if make is not idle:
        waiting = await stage.send("next", "c")
    assert traces(stage)

    assert await stage.client.delete("c")
    assert traces(stage) == []
    await until(lambda: not any(role.leases for role in stage.fleet.coordinators + stage.fleet.tool_workers))
    await until(lambda: stage.fleet.api.open_streams == 0)
    assert traces(stage) == []
    if make is not idle:
        with pytest.raises(NotFound):
            await waiting.result()


async def test_a_write_that_finishes_after_a_delete_brings_nothing_back(start):
    stage = await start()
    stage.ledger.hold("w")
    await stage.send("ship:w", "c")
    await stage.began("w")
    await stage.client.delete("c")
    [job] = stage.fleet.tool_workers[0].leases
    await until(lambda: job.revoked)
    stage.ledger.release("w")
    await until(lambda: not stage.fleet.tool_workers[0].leases)
    assert len(stage.ledger.finished("w")) == 1
    assert traces(stage) == []


async def test_deleting_a_queued_conversation_costs_no_other_its_place(start):
    stage = await start(coordinators=0)
    turns = [await stage.send("hi", name) for name in "abc"]
    await stage.client.delete("a")
    assert stage.length("turns") == 2
    await stage.fleet.add_coordinator()
    assert await statuses_of(*turns[1:]) == ["completed"] * 2


@pytest.mark.parametrize(("of_agent", "of_send"), [(0.05, None), (None, 0.05), (3600, 0.05)])
async def test_a_conversation_is_erased_after_its_retention(start, of_agent, of_send):
    stage = await start(app_with(read, limits=Limits(retention=of_agent)), lease_seconds=SHORT_LEASE)
    await stage.send("read:r", retention=of_send)
    await until(lambda: stage.ledger.finished("r") and not traces(stage))
    assert len(stage.model.asked) == 2


async def test_retention_spares_the_busy_and_those_without_one(start):
    stage = await start(lease_seconds=SHORT_LEASE)
    await (await stage.send("hi", "kept")).result()
    busy = await stage.send("wait:x", "busy", retention=0.05)
    await stage.asked("wait:x")
    await stage.send("hi", "marker", retention=0.1)
    await until(lambda: not stage.redis.exists(stage.key("state", "marker")))
    assert await first(busy, "text")
    assert len((await stage.client.messages("kept")).messages) == 2


async def test_dead_consumers_are_removed_once_their_work_has_been_taken_over(start):
    stage = await start(lease_seconds=0.5)
    stage.ledger.hold("r")
    turn = await stage.send("read:r")
    await stage.began("r")
    dead = [*stage.fleet.coordinators, *stage.fleet.tool_workers]
    for role in dead:
        await stage.fleet.kill(role)
    stage.ledger.release("r")
    living = [await stage.fleet.add_coordinator(), await stage.fleet.add_tool_worker()]

    def known(role):
        return any(
            role.name in f"{listed}"
            for stream in role.streams
            for listed in (
                stage.redis.xinfo_consumers(stage.prefix + stream, "workers"),
                stage.redis.hkeys(f"{stage.prefix}consumers:{stream}"),
                stage.redis.zrange(f"{stage.prefix}idle:{stream}", 0, -1),
            )
        )

    await until(lambda: all(map(known, living)) and not any(map(known, dead)))
    assert await statuses_of(turn) == ["completed"]


async def test_queued_turns_are_limited_per_conversation_and_per_namespace(start):
    stage = await start(coordinators=0, max_queued_per_conversation=2, max_queued=3)
    turns = [await stage.send("hi", "a", idempotency_key=key) for key in "12"]
    with pytest.raises(Overloaded, match="already has 2 turns waiting"):
        await stage.send("hi", "a")
    turns.append(await stage.send("hi", "b"))
    with pytest.raises(Overloaded, match="its limit is 3"):
        await stage.send("hi", "c")
    assert not stage.redis.exists(stage.key("state", "c"))
    assert (await stage.send("hi", "a", idempotency_key="1")).id == turns[0].id

    await stage.fleet.add_coordinator()
    assert await statuses_of(*turns) == ["completed"] * 3
    assert await statuses_of(await stage.send("hi", "a")) == ["completed"]
