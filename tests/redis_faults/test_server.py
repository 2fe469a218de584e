"""Redis itself restarts, forgets things or runs out of memory."""

import asyncio

import pytest

from tests.redis_faults.shop import SHORT
from tests.support.fleet import until
from tests.support.proxy import Proxy
from tests.support.servers import Server, ValkeyServer
from turnfleet import Client, NotFound, Overloaded
from turnfleet.testing import Fleet


def calls(server, command):
    return server.client.info("commandstats").get(f"cmdstat_{command}", {"calls": 0})["calls"]


def roles(running):
    return running.coordinators + running.tool_workers


async def test_a_restart_that_outlasts_the_leases_takes_nothing_from_their_owners(start, open_shop, shop):
    server = start(Server, durable=True)
    with Proxy(server.port) as proxy:
        owners = await open_shop(proxy.url, SHORT)
        held = await shop.hold_two(owners.client)
        others = await open_shop(server.url, SHORT)

        proxy.refuse(True)  # the owners will be the last to get back
        server.kill()
        sending = asyncio.create_task(shop.buy(others.client, "sent-meanwhile"))
        await until(lambda: not any(role.ready for role in roles(owners) + roles(others)))
        await asyncio.to_thread(server.start)  # a whole lease later
        await until(lambda: all(role.ready for role in roles(others)))
        looks = calls(server, "xlen")  # each look for expired leases also measures its stream
        await until(lambda: calls(server, "xlen") >= looks + len(others.coordinators[0].reaped_streams))
        proxy.refuse(False)
        await until(lambda: server.client.keys("*:swept:*"))  # the grace is over, and expired leases are looked for

        shop.release()
        for order in (*held, await sending):
            await order.check()
            assert order.count("discard") == 0
        assert owners.api.served + others.api.served == 6


async def test_flushing_the_script_cache_under_load_costs_nothing(start, open_shop, shop):
    server = start(Server)
    running = await open_shop(server.url)
    async with shop.busy(running.client) as orders:
        for _ in range(3):
            server.client.script_flush()
            await orders.more(8)
    await orders.check()
    assert running.api.served == 2 * len(orders)


async def test_destroyed_groups_are_made_again_and_held_work_stays_with_its_owner(start, open_shop, shop):
    server = start(Server)
    running = await open_shop(server.url, coordinators=2, tool_workers=2)
    held = await shop.hold_two(running.client)
    streams = [*server.client.keys("*}:turns"), *server.client.keys("*}:calls:default")]
    assert [server.client.xgroup_destroy(stream, "workers") for stream in streams] == [True, True]

    shop.may_reply.set()
    later = await shop.buy(running.client, "later")
    await later.saw("tool_progress")
    shop.release()
    for order in (*held, later):
        await order.check()
    assert running.api.served == 6
    assert [server.client.xlen(stream) for stream in streams] == [0, 0]


@pytest.mark.parametrize(("kind", "replicas"), [(Server, 0), (ValkeyServer, 0), (Server, 1)])
async def test_short_of_memory_sends_are_refused_and_accepted_turns_finish(start, open_shop, shop, kind, replicas):
    server = start(kind, "--repl-diskless-sync", "no")
    if replicas:
        replica = start(kind, "--replicaof", "127.0.0.1", server.port)
        await until(lambda: replica.follows(server))
    running = await open_shop(server.url)
    held = await shop.hold_two(running.client)
    queued = await running.client.send("a", "queued", conversation="charging")
    server.client.setrange("ballast", 20 << 20, "x")
    used = server.client.info("memory")["used_memory"]

    for share in (0.95, 10):  # nearly full, and far over
        server.client.config_set("maxmemory", int(used / share))
        with pytest.raises(Overloaded, match="maxmemory"):
            await running.client.send("a", "hi", conversation="refused")
    shop.release()
    for order in held:
        await order.check()
    assert (await queued.result()).status == "completed"
    assert server.client.keys("*refused*") == []

    server.client.config_set("maxmemory", 2 * used)
    await shop.serves(running.client)


@pytest.mark.parametrize("loss", ["restart", "flush"])
async def test_after_total_loss_waiters_raise_and_new_turns_are_served(start, open_shop, shop, loss):
    server = start(Server)
    running = await open_shop(server.url, SHORT, partitions=2)
    held = await shop.hold_two(running.client)
    queued = await running.client.send("a", "queued", conversation="replying")
    waiters = [*(asyncio.create_task(turn.result()) for turn in (held[0].turn, queued)), *(o.listening for o in held)]
    await until(lambda: calls(server, "subscribe") >= 6)

    if loss == "restart":
        server.kill()
        await asyncio.to_thread(server.start)
    else:
        server.client.flushall()
    for waiter in waiters:
        with pytest.raises(NotFound):
            await waiter
    await until(lambda: running.api.open_streams == 0 and server.client.keys("*:namespace"))

    shop.release()
    async with Client(server.url, namespace=running.settings.namespace) as newcomer:  # is told of both partitions
        await asyncio.gather(*(shop.serves(newcomer, f"new-{n}") for n in range(8)))
    assert server.client.keys("*charging*") + server.client.keys("*replying*") == []


async def test_workers_say_so_if_the_namespace_is_made_differently_after_a_loss(start, shop, caplog):
    server = start(Server)
    async with Fleet(shop.app, redis_url=server.url, namespace="shop", partitions=2, lease_seconds=0.4) as running:
        server.client.hset("shop:{shared}:namespace", "partitions", 1)
        await until(lambda: "made with partitions 1, not 2" in caplog.text and not running.coordinators[0].ready)
