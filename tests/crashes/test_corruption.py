"""Damaged data costs the conversation that it belongs to, and nobody else."""

import json

import pytest

from tests.crashes.stage import outcomes_of, statuses_of
from tests.support.fleet import until

JUNK = [{"junk": b"\xff"}, {"conversation": b"\xff"}, {"conversation": "default:c", "call": "x", "record": "{"}]


async def assert_still_serving(stage):
    assert await outcomes_of(await stage.send("read:fine pay:fine")) == ["ok", "ok"]
    assert stage.fleet.coordinators[-1].live
    assert stage.fleet.tool_workers[-1].live


def dead_letters(stage):
    return [fields[b"stream"].decode() for _, fields in stage.redis.xrange(f"{stage.prefix}dead")]


async def test_junk_in_any_stream_stops_no_consumer(start):
    stage = await start(coordinators=0, tool_workers=0)
    turn = await stage.send("read:r", "c")
    streams = ["turns", "turns:suspect", "turns:background", "calls:default", "calls:default:suspect"]
    for stream in streams:
        for fields in JUNK:
            stage.redis.xadd(stage.prefix + stream, fields)
    await stage.fleet.add_coordinator()
    await stage.fleet.add_tool_worker()

    assert await outcomes_of(turn) == ["ok"]
    await assert_still_serving(stage)
    await until(lambda: not any(map(stage.length, streams)))
    assert set(dead_letters(stage)) == {"calls:default", "calls:default:suspect"}


@pytest.mark.parametrize("running", [False, True], ids=["queued", "running"])
async def test_a_call_that_cannot_be_read_fails_its_turn(start, running):
    stage = await start(tool_workers=int(running))
    stage.ledger.hold("w")
    turn = await stage.send("pay:w", "c")
    await until(lambda: stage.ledger.began("w") if running else stage.length("calls:default"))
    [call] = stage.redis.hkeys(stage.key("open", "c"))
    stage.redis.hset(stage.key("open", "c"), call, "{")
    if running:
        await stage.crash(stage.fleet.tool_workers[0])
    await stage.fleet.add_tool_worker()

    result = await turn.result()
    assert result.status == "failed"
    assert "corrupt" in result.reason
    assert dead_letters(stage) == ["calls:default"]
    assert await outcomes_of(await stage.send("read:r", "c")) == ["ok"]


async def test_a_call_that_only_redis_can_read_stops_no_consumer(start):
    stage = await start(tool_workers=0)
    turn = await stage.send("pay:w", "c")
    await until(lambda: stage.length("calls:default"))
    [(call, stored)] = stage.redis.hgetall(stage.key("open", "c")).items()
    stage.redis.hset(stage.key("open", "c"), call, json.dumps(json.loads(stored) | {"dispatched": "never"}))
    worker = await stage.fleet.add_tool_worker(concurrency=1)

    await assert_still_serving(stage)
    await stage.expire(worker, "calls:default")
    assert await outcomes_of(turn) == ["unknown"]


def overwrite_entry(redis, key, matching, record):
    entries = redis.xrange(key)
    redis.delete(key)
    for id, fields in entries:
        redis.xadd(key, {"r": record} if matching in fields[b"r"] else fields, id=id)


@pytest.mark.parametrize("entry", [b'"turn_started"', b'"step_started"', b'"replied"', b'"call_dispatched"'])
async def test_a_corrupt_log_entry_fails_its_turn_and_not_the_next(start, entry):
    stage = await start()
    stage.ledger.hold("w")
    turn = await stage.send("pay:w", "c")
    await stage.began("w")
    await stage.crash(stage.fleet.coordinators[0])
    overwrite_entry(stage.redis, stage.key("log", "c"), entry, b"\xff")
    await stage.fleet.add_coordinator()
    stage.ledger.release("w")

    await until(lambda: stage.redis.hget(stage.key("state", "c"), "turn") == b"")
    assert await statuses_of(turn, await stage.send("hi", "c")) == ["failed", "completed"]


@pytest.mark.parametrize("kind", ["state", "log", "inbox", "open", "live"])
async def test_a_key_of_the_wrong_type_stops_no_consumer(start, kind):
    stage = await start(tool_workers=0)
    await stage.send("pay:w", "c")
    await until(lambda: stage.length("calls:default"))
    await stage.crash(stage.fleet.coordinators[0])
    stage.redis.set(stage.key(kind, "c"), "not ours")
    await stage.fleet.add_coordinator()
    await stage.fleet.add_tool_worker()
    await assert_still_serving(stage)

    if kind != "state":  # without that, there is no conversation to speak of
        assert await stage.client.delete("c")
        assert stage.redis.keys(stage.key("*", "c")) == []
