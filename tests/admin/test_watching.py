"""`status`, `checkup` and `tail`."""

import asyncio
import importlib.metadata
from contextlib import aclosing, asynccontextmanager

from tests.admin.helpers import EVERYTHING, named, reaches, registered
from tests.support.fleet import MODEL, app, ask, call, shown, until
from tests.support.servers import Server, acl_url
from turnfleet import Agent, App, Client, RateLimit, TenantLimits
from turnfleet.testing import Fault, Reply
from turnfleet_broker.client.admin import Hold, Selection
from turnfleet_broker.client.admin.tailing import Tail


async def test_status_shows_workers_backlog_and_states(fleet, bench):
    tools = bench.app(bench.tool("render", pool="gpu"))
    script = [Reply(call("write", "w", held=True)), Reply(call("render", "r"))]
    running = await fleet(tools, script, partitions=2, tool_workers=0, lease_seconds=1)
    await running.add_tool_worker(pools=["default"], concurrency=7)
    client = running.client
    await client.send("a", "hi", conversation="writing")
    await bench.reached("+w")
    await client.send("a", "hi", conversation="rendering")
    await client.send("a", "more", conversation="writing")

    async def settled():
        status = await client.admin.status()
        return (
            status.oldest_wait_seconds
            and [each.busy for each in status.workers][1:] == [1]
            and status.backlog[3].waiting
        )

    await until(settled)
    status, facts = await client.admin.status(), await client.admin.checkup()

    coordinator, worker = status.workers
    assert (coordinator.role, coordinator.version) == ("coordinator", importlib.metadata.version("turnfleet"))
    assert (worker.role, worker.pools, worker.slots, worker.alive) == ("tools", ["default"], 7, True)
    calls = {each.stream: (each.waiting, each.running) for each in status.backlog[2:]}
    assert calls == {"calls:default": (0, 1), "calls:gpu": (1, 0)}
    assert status.oldest_wait_seconds == status.backlog[3].oldest_wait_seconds
    assert (status.agents, status.queued_turns, sum(status.states.values())) == (["a"], 1, 2)
    assert (facts.problem, facts.partitions, facts.unserved_pools) == ("", 2, {"gpu": 1})


async def test_a_worker_that_goes_silent_is_shown_as_such_and_one_that_leaves_is_gone(fleet):
    running = await fleet(app(), tool_workers=0)
    await registered(running, 1)
    said = '{"role":"tools","host":"h","version":"1","pools":[],"slots":1,"busy":0,"draining":false}'
    await (await running.client._connections.namespace()).shared.run("workers", "crashed", 1, said)

    await running.drain(running.coordinators[0])
    await registered(running, 0)

    assert [(each.name, each.alive) for each in (await running.client.admin.status()).workers] == [("crashed", False)]


async def test_status_shows_rate_limits_gates_and_holds(fleet):
    limits = {
        "rate_limits": {MODEL: RateLimit(requests=500, period=3600)},
        "tenant_limits": TenantLimits(running_turns=1),
    }
    go = asyncio.Event()
    script = iter([Reply(go, "Hello.")])
    running = await fleet(App([Agent("a", model=MODEL)], **limits), lambda request: next(script, Fault(401)))
    client = running.client.for_tenant("a b")
    for number in range(5):
        await client.send("a", "hi", conversation=f"c{number}")

    async def status_has(field, value):
        return getattr(await client.admin.status(), field) == value

    await until(lambda: status_has("gates", {"tenant a b": 4}))
    [limit] = [each for each in (await client.admin.status()).rate_limits if each.source == "configured"]
    assert (limit.model, limit.kind, limit.limit, limit.period_seconds) == (MODEL, "requests", 500, 3600)
    assert 400 < limit.remaining <= 500
    go.set()
    await until(lambda: status_has("holds", [Hold(model=MODEL, cause="credentials", until=None)]))


async def test_the_doctor_gets_its_facts_from_a_server_that_is_refused_and_without_config(tmp_path):
    async def checkup(url):
        async with aclosing_client(url) as client:
            return await client.admin.checkup()

    with Server(tmp_path, "--maxmemory", "50mb", "--maxmemory-policy", "allkeys-lru", durable=True) as server:
        facts = await checkup(server.url)
        [primary] = facts.servers
        assert "maxmemory-policy allkeys-lru" in facts.problem
        assert (primary.address, primary.append_only, primary.append_fsync) == (server.address, True, "always")
        assert (primary.eviction_policy, primary.max_memory, primary.replicas) == ("allkeys-lru", 50 << 20, 0)
        assert primary.last_write_ok
        assert 0 < primary.used_memory < primary.max_memory

        [primary] = (await checkup(url := acl_url(server, "~* &* +@all -config"))).servers
        assert (primary.append_only, primary.append_fsync) == (True, None)
        refused = await checkup(url.replace("@", "s3cret@"))
        assert (refused.servers, "s3cret" in repr(refused)) == ([], False)
        assert "password" in refused.problem
        server.kill()
        assert server.address in (await checkup(server.url)).problem


@asynccontextmanager
async def aclosing_client(url):
    client = Client(url)
    try:
        yield client
    finally:
        await client.close()


@asynccontextmanager
async def tailing(running, redis, selection):
    """Gives the events by conversation."""
    seen, channels = {}, f"{running.settings.namespace}:*:states"

    async def collect():
        async with aclosing(running.client.admin.tail(selection)) as sightings:
            async for sighting in sightings:
                seen.setdefault(sighting.conversation, []).append(sighting.event)

    task = asyncio.create_task(collect())
    await until(lambda: len(redis.pubsub_channels(channels)) == (running.settings.partitions or 1))
    try:
        yield seen
    finally:
        task.cancel()
        await asyncio.wait([task])
    await until(lambda: not redis.pubsub_channels(channels))


def results(seen):
    return sum(event.type == "result" for events in seen.values() for event in events)


async def test_tail_gives_every_turn_of_a_selection_once_and_nothing_from_before(fleet, real_redis):
    running = await fleet(app(), lambda request: "Hello.", partitions=3, lease_seconds=0.8)
    watched, redis = {"plan": "vip"}, real_redis.client
    await ask(running, conversation="c0", labels=watched)

    async with tailing(running, redis, Selection(labels=watched)) as seen:
        for round in (1, 2):
            await ask(running, conversation="other")
            await asyncio.gather(*(ask(running, conversation=f"c{n % 4}", labels=watched) for n in range(8)))
            await until(lambda round=round: results(seen) == 8 * round)
            await until(lambda: not redis.pubsub_channels(f"{running.settings.namespace}:*:watch:*"))

    assert {name: shown(events) for name, events in seen.items()} == {f"c{n}": "Hello." * 4 for n in range(4)}


async def test_a_turn_that_ends_while_tail_looks_for_resting_ones_is_shown_once(fleet, real_redis, bench, monkeypatch):
    running = await fleet(bench.app(), [Reply(call("write", "w", held=True)), "Done.", "Anew."], lease_seconds=0.8)
    drop_resting = Tail._drop_resting

    async def after_the_turn(tail):
        if "+w" in bench.trace and seen:
            bench.release("w")
            await until(lambda: results(seen))
        await drop_resting(tail)

    monkeypatch.setattr(Tail, "_drop_resting", after_the_turn)
    async with tailing(running, real_redis.client, EVERYTHING) as seen:
        await ask(running)
        await until(lambda: not real_redis.client.pubsub_channels(f"{running.settings.namespace}:*:watch:*"))
        await ask(running, conversation="later")
        await until(lambda: "later" in seen)

    assert [event.type for event in seen["c"]].count("result") == 1


async def test_tail_joins_a_turn_under_way_and_outlives_a_delete(fleet, real_redis, bench):
    running = await fleet(bench.app(), [Reply(call("write", "w", held=True)), "Done.", "Anew."])
    turn = await running.client.send("a", "hi", conversation="c")
    await bench.reached("+w")

    async with tailing(running, real_redis.client, named("c")) as seen:
        await until(lambda: real_redis.client.pubsub_channels(f"{running.settings.namespace}:*:watch:*"))
        bench.release("w")
        await until(lambda: results(seen) == 1)
        assert (seen["c"][0].type, seen["c"][0].turn) == ("tool_result", turn.id)
        await running.client.admin.delete(EVERYTHING)
        await ask(running)
        await until(lambda: results(seen) == 2)
        await reaches(running.client, "idle")

    assert shown(seen["c"]) == "Done.Anew."
