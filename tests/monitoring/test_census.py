"""The fleet-wide gauges, and above all the load that scalers act on."""

import asyncio

import pytest

from tests.monitoring.declared import sample
from tests.support.fleet import MODEL, app, ask, call, first, until
from tests.support.servers import Server
from turnfleet import Agent, App, RateLimit, Selection, TenantLimits
from turnfleet.testing import Fault, Reply
from turnfleet_broker.runtime.census import Queue, Stall, coordinators_load

QUICK = {"lease_seconds": 2}


def load(pool=""):
    return sample("load", role="tools" if pool else "coordinator", pool=pool)


def queue(stream="turns"):
    return sample("running", stream=stream), sample("backlog", stream=stream)


def conversations(state):
    return sample("conversations", state=state)


async def send_many(running, count, **options):
    return await asyncio.gather(*(running.client.send("a", "hi", **options) for _ in range(count)))


async def test_load_is_running_and_queued_turns_of_all_partitions(fleet):
    go_on = asyncio.Event()
    running = await fleet(app(), lambda _: Reply(go_on, "Hi."), coordinators=0, partitions=4, **QUICK)
    for _ in range(2):
        await running.add_coordinator(concurrency=3)

    await send_many(running, 17)
    await until(lambda: (load(), queue(), conversations("running"), conversations("queued")) == (17, (6, 11), 6, 11))
    assert sample("queued_turns", priority="interactive") == 11
    await until(lambda: sample("oldest_wait_seconds", stream="turns") > 0.5)

    go_on.set()
    await until(lambda: (load(), conversations("idle"), sample("oldest_wait_seconds", stream="turns")) == (0, 17, 0))


async def test_the_census_works_on_the_redis_in_memory(fleet, fake_redis_url):
    running = await fleet(app(), lambda _: Reply(asyncio.Event()), coordinators=0, redis_url=fake_redis_url, **QUICK)
    await running.add_coordinator(concurrency=1)

    await send_many(running, 3)

    await until(lambda: (load(), queue(), conversations("queued")) == (3, (1, 2), 2))


async def test_a_pools_load_counts_without_a_worker_and_parked_turns_do_not(fleet, bench, name, monkeypatch):
    monkeypatch.setattr("turnfleet_worker.driver.LINGER_SECONDS", 0)
    script = [*(Reply(call("slow", label, held=True)) for label in "abc"), *["Done."] * 3]
    running = await fleet(app(bench.tool("slow", pool=name)), script, tool_workers=0, partitions=3, **QUICK)

    await send_many(running, 3)
    await until(lambda: (load(name), queue(f"calls:{name}"), conversations("waiting"), load()) == (3, (0, 3), 3, 0))
    await running.add_tool_worker(concurrency=2)
    await until(lambda: (load(name), queue(f"calls:{name}")) == (3, (2, 1)))

    bench.release(*"abc")
    await until(lambda: load(name) == 0)


@pytest.mark.parametrize(("priority", "stream"), [("interactive", "turns"), ("background", "turns:background")])
async def test_a_backlog_behind_the_rate_limit_is_no_load(fleet, priority, stream):
    limited = App([Agent("a", model=MODEL)], rate_limits={MODEL: RateLimit(requests=2, period=3600)})
    running = await fleet(limited, lambda _: "Hi.", coordinators=0, partitions=2, **QUICK)
    coordinators = [await running.add_coordinator(concurrency=4) for _ in range(2)]

    await send_many(running, 40, priority=priority)

    def only_waiting():
        held, (slots, backlog) = sum(len(each.leases) for each in coordinators), queue(stream)
        return (load(), sample("throttled_steps", priority=priority), slots) == (0, held, held) and backlog >= 30

    await until(only_waiting)


async def test_turns_that_wait_for_a_key_or_a_tenants_cap_are_no_load(fleet):
    go_on = asyncio.Event()
    capped = App([Agent("a", model=MODEL)], tenant_limits=TenantLimits(running_turns=1))
    running = await fleet(capped, lambda _: Reply(go_on, "Hi."), **QUICK)
    turns = await send_many(running, 6)
    await until(lambda: (load(), conversations("waiting")) == (1, 5))
    go_on.set()
    await asyncio.gather(*(turn.result() for turn in turns))

    running.api.script = lambda _: Fault(401)
    for conversation in ("first", "second"):
        await ask(running, conversation=conversation)
    await asyncio.gather(*(first(turn, "status", code="held") for turn in await send_many(running, 7)))

    await until(lambda: (load(), conversations("waiting"), sample("model_held", model=MODEL)) == (0, 7, 1))
    assert running.coordinators[0].overseer.stall() == Stall(held_models=1)


async def test_paused_conversations_are_no_load(fleet):
    running = await fleet(app(), lambda _: "Hi.", **QUICK)
    await running.client.admin.pause(Selection(agent="a"))

    await send_many(running, 9)

    await until(lambda: (load(), queue(), conversations("paused")) == (0, (0, 0), 9))


@pytest.mark.parametrize(
    ("stall", "expected"),
    [
        (Stall(), 30 + 100 + 1000 + 2),
        (Stall(background=15), 15 + 100 + 2),
        (Stall(interactive=4), 26),
        (Stall(held_models=1), 30),
        (Stall(interactive=20, background=20), 0),
    ],
)
def test_only_the_queues_that_the_model_holds_up_are_left_out(stall, expected):
    queues = {"turns": Queue(100, 9), "turns:background": Queue(1000, 20), "turns:suspect": Queue(2, 1)}

    assert coordinators_load(queues, stall) == expected


async def test_a_turn_that_other_tenants_have_passed_still_counts_as_the_oldest(fleet):
    answers = asyncio.Semaphore(0)

    async def script(request):
        await answers.acquire()
        return "Hi."

    running = await fleet(app(), script, coordinators=0, **QUICK)
    await running.add_coordinator(concurrency=1)
    await send_many(running, 2)
    await until(lambda: queue() == (1, 1) and sample("oldest_wait_seconds", stream="turns") > 1)
    await running.client.for_tenant("other").send("a", "hi")
    await until(lambda: queue() == (1, 2))
    waited = sample("oldest_wait_seconds", stream="turns")

    answers.release()  # the other tenant goes next, with the older ticket

    await until(lambda: queue() == (1, 1) and conversations("idle") == 1)
    assert sample("oldest_wait_seconds", stream="turns") >= waited


async def test_a_process_that_loses_redis_stops_reporting_what_it_last_saw(fleet, bench, name, tmp_path):
    with Server(tmp_path, "--maxmemory", 100_000_000) as server:
        await fleet(app(bench.tool("t", pool=name)), redis_url=server.url, namespace=name, lease_seconds=0.5)
        await until(lambda: sample("redis_memory_limit_bytes", server=server.address) == 80_000_000)
        assert 0 < sample("redis_memory_bytes", server=server.address) < 20_000_000
        await until(lambda: (load(name), sample("redis_up", role="tools")) == (0, 1))

        server.pause()
        await until(lambda: (load(name), load(), sample("redis_up", role="tools")) == (None, None, 0))
        server.resume()
        await until(lambda: (load(name), sample("redis_up", role="tools")) == (0, 1))
