"""Sentinel: a primary dies, or is cut off from all but its clients."""

import asyncio

import pytest

from tests.redis_faults.acl import SENTINEL_RULES, add_user
from tests.redis_faults.shop import SHORT, text_of
from tests.support.fleet import all_events, app, shown, until
from tests.support.servers import SentinelSet
from turnfleet import Client, ConfigError, Unavailable, tool
from turnfleet.testing import Call, Reply


@pytest.fixture(scope="module")
def shared_set(tmp_path_factory):
    with SentinelSet(tmp_path_factory.mktemp("sentinel"), replicas=2, durable=False) as servers:
        yield servers


@pytest.fixture
def servers(shared_set):
    for node in shared_set.nodes:
        if node.dead:
            node.start()
    shared_set.wait_until_healthy()
    return shared_set


async def test_wrong_urls_are_explained(servers):
    for url, message in (
        (servers.sentinels[0].url, "is a sentinel"),
        (servers.url + "-misspelt", "No such master"),
        (servers.url + "?sentinel_password=wrong", "refused the user"),
    ):
        with pytest.raises(ConfigError, match=message):
            await Client(url).delete("c")


async def test_sentinels_have_a_login_of_their_own_and_no_database(servers, open_shop, shop):
    add_user(servers.sentinels, SENTINEL_RULES)
    running = await open_shop(f"{servers.url}/3?sentinel_username=shop&sentinel_password=secret")
    await shop.serves(running.client)
    assert servers.primary().client.info("keyspace")["db3"]["keys"] > 0


async def test_failover_under_load_loses_no_turn_and_repeats_no_write(servers, open_shop, shop):
    running = await open_shop(servers.url, SHORT, coordinators=2, tool_workers=2)
    async with shop.busy(running.client) as orders:
        old = servers.lag_replica().server  # so that it dies with writes that no replica has
        ahead_of = old.client.info("replication")["master_repl_offset"]
        await until(lambda: old.client.info("replication")["master_repl_offset"] > ahead_of)
        old.kill()
        await orders.more()
    await orders.check(may_be_unknown=True)
    assert servers.primary() is not old


async def test_an_isolated_primary_accepts_no_send_starts_no_write_and_shows_no_result(servers, open_shop, shop):
    """Once the sentinels are let in on it, everything goes on from where the replicas were."""
    running = await open_shop(servers.url, SHORT)
    client, old = running.client, servers.primary()
    shop.may_end.clear()
    ending = await shop.buy(client, "ending")
    await until(lambda: "Charged" in shown(ending.events))
    shop.may_reply.clear()
    writing = await shop.buy(client, "writing")
    await writing.saw("text")

    def logged(name, record):
        (log,) = old.client.keys(f"{running.settings.namespace}:*log:default:{name}")
        return any(record in fields[b"r"] for _, fields in old.client.xrange(log))

    with servers.lag_replica():
        shop.release()
        await until(lambda: logged("ending", b"turn_ended") and logged("writing", b"call_started"))
        waiting = asyncio.create_task(client.turn("ending", ending.turn.id).result())
        async with Client(servers.url, namespace=running.settings.namespace, timeout=0.5, lease_seconds=SHORT) as hasty:
            with pytest.raises(Unavailable, match="0 of 1 replicas"):
                await hasty.send("a", "refused", conversation="refused")
        assert (shop.charges["writing"], ending.count("result"), waiting.done()) == (0, 0, False)

        with servers.isolate_primary():
            for order in (ending, writing):
                await order.check()
            assert await waiting == ending.events[-1].result
            await shop.serves(client)
            assert old.client.info("replication")["role"] == "master"  # and still none the wiser


async def test_a_reader_whose_place_was_lost_gets_discard_and_a_replay(servers, open_shop, shop):
    @tool(read_only=True)
    async def look() -> str:
        """Never returns."""
        await asyncio.Event().wait()

    shop.app, lagging = app(*shop.app.tools.values(), look), asyncio.Event()
    running = await open_shop(servers.url, SHORT)
    doomed = [Reply("Never ", lagging, Call("look"), "stored.", asyncio.Event())]
    running.api.script = lambda request: doomed.pop() if doomed else shop.script(request)
    order = await shop.buy(running.client, "c")
    await order.saw("text")

    with servers.lag_replica() as fault:
        lagging.set()  # the call is logged on the primary alone
        await until(lambda: order.count("tool_started") and shown(order.events) == "Never stored.")
        seen = list(order.events)
        fault.server.kill()
    await order.check()

    for events in (order.events[len(seen) :], await all_events(order.turn, after=seen[-1].id)):
        assert events[0].type == "discard"
        assert shown(seen + events) == text_of("c")


async def test_a_hung_sentinel_holds_nobody_up(servers, open_shop, shop):
    servers.sentinels[0].pause()
    try:
        await shop.serves((await open_shop(servers.url)).client)  # its patience is longer than the test may take
    finally:
        servers.sentinels[0].resume()
