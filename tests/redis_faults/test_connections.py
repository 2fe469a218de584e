"""The network fails between a healthy fleet and a healthy Redis."""

import asyncio

import pytest
import uvloop

from tests.redis_faults.shop import SHORT
from tests.support.fleet import all_events, log_of, until
from tests.support.proxy import Proxy
from tests.support.servers import Server
from turnfleet import Client, NotFound, TurnfleetError, Unavailable
from turnfleet_broker import records
from turnfleet_broker.connection.scripts import Scripts


def lose_reply_to(proxy, real_redis, script):
    script = Scripts(sharded=False, db=0)[script]
    real_redis.client.script_load(script.source)  # so that it is sent by its hash
    return proxy.lose_reply(script.sha)


async def test_dropped_connections_under_load_cost_nothing(proxy, open_shop, shop):
    running = await open_shop(proxy.url)
    async with shop.busy(running.client) as orders:
        for cut in (proxy.drop_all, proxy.reset_all) * 2:
            cut()
            await orders.more(8)
    await orders.check()
    assert running.api.served == 2 * len(orders)


def test_a_connection_that_was_reset_while_idle_is_replaced_on_uvloop(proxy, namespace):
    async def main():
        async with Client(proxy.url, namespace=namespace) as client:
            proxy.reset_all()
            await asyncio.sleep(0.05)  # the loop must notice the reset before the next write
            return await client.delete("c")

    assert uvloop.run(main()) is False


@pytest.mark.parametrize("script", ["send", "take_turns", "commit", "live", "take_calls", "settle", "read"])
async def test_a_script_whose_reply_is_lost_takes_effect_once(proxy, real_redis, open_shop, shop, script):
    running = await open_shop(proxy.url)
    await shop.serves(running.client, "warm-up")  # after this, nothing is sent that the next turn does not cause
    lost = lose_reply_to(proxy, real_redis, script)
    await shop.serves(running.client, "c")
    assert lost.is_set()
    kinds = [type(record) for record in await log_of(running)]
    assert kinds == [type(record) for record in await log_of(running, "warm-up")]
    assert running.api.served == 4


@pytest.mark.parametrize("record", [b'"step_started"', b'"replied"', b'"call_dispatched"', b'"status":"completed"'])
async def test_each_kind_of_commit_is_logged_once_when_its_reply_is_lost(proxy, open_shop, shop, record):
    running = await open_shop(proxy.url)
    lost = proxy.lose_reply(record)
    await shop.serves(running.client, "warm-up")
    await shop.serves(running.client, "c")
    assert lost.is_set()
    assert [*map(type, await log_of(running, "warm-up"))] == [*map(type, await log_of(running))]
    assert running.api.served == 4


async def test_progress_whose_reply_is_lost_is_shown_once(proxy, open_shop, shop):
    running = await open_shop(proxy.url)
    await shop.serves(running.client, "warm-up")
    shop.may_charge.clear()
    lost = proxy.lose_reply(b"asking the bank")
    order = await shop.buy(running.client, "c")
    await until(lambda: lost.is_set() and proxy.subscribers == 3)
    shop.release()
    await order.check()
    assert [event.type for event in await all_events(order.turn)].count("tool_progress") == 1


async def test_a_cancel_whose_reply_is_lost_still_reports_what_it_did(proxy, real_redis, open_shop, shop):
    running = await open_shop(proxy.url)
    shop.may_reply.clear()
    order = await shop.buy(running.client, "c")
    queued = await running.client.send("a", "next", conversation="c")
    await order.saw("text")
    lost = lose_reply_to(proxy, real_redis, "cancel")
    assert await running.client.cancel("c") == 2
    assert lost.is_set()
    assert [(await turn.result()).status for turn in (order.turn, queued)] == ["cancelled"] * 2
    assert len(await log_of(running, kind=records.TurnEnded)) == 2
    await order.listening


async def test_a_cancel_that_is_sent_again_after_another_spares_a_newer_turn(real_redis, namespace):
    async with Client(real_redis.url, namespace=namespace) as client:

        def cancel(request):
            return client._connections.run("cancel", client._key("c"), "", "why", request, 0)

        await client.send("a", "old", conversation="c")
        assert [await cancel("first"), await cancel("second")] == [1, 0]
        newer = await client.send("a", "new", conversation="c")
        assert [await cancel("first"), await cancel("second")] == [1, 0]
        assert await newer.status() == "queued"


async def test_a_delete_whose_reply_is_lost_still_reports_what_it_did(proxy, real_redis, open_shop, shop, namespace):
    running = await open_shop(proxy.url)
    shop.may_reply.clear()
    order = await shop.buy(running.client, "doomed")
    await order.saw("text")
    lost = lose_reply_to(proxy, real_redis, "delete")
    assert await running.client.delete("doomed")
    assert lost.is_set()
    with pytest.raises(NotFound):
        await order.listening
    await until(lambda: running.api.open_streams == 0)
    assert real_redis.client.keys(f"{namespace}:*doomed*") == []


@pytest.mark.parametrize("only_subscribers", [False, True], ids=["all", "pubsub"])
async def test_half_open_sockets_are_replaced(proxy, open_shop, shop, only_subscribers):
    running = await open_shop(proxy.url, 2 * SHORT)
    held = await shop.hold_two(running.client)
    proxy.black_hole(only_subscribers)
    shop.release()
    shop.may_end.clear()
    await until(lambda: proxy.subscribers == 3)  # the client and both roles
    shop.release()
    for order in held:
        await order.check()


async def test_turns_and_cancels_get_through_without_any_pubsub_message(proxy, open_shop, shop):
    running = await open_shop(proxy.url, SHORT)
    proxy.mute_pubsub(True)
    await shop.serves(running.client)
    shop.may_reply.clear()
    order = await shop.buy(running.client, "c")
    await until(lambda: running.api.open_streams)
    await order.turn.cancel()
    await order.listening
    assert (order.events[-1].result.status, running.api.open_streams) == ("cancelled", 0)


async def test_a_call_gives_up_on_a_hung_server_and_the_client_recovers(start):
    server = start(Server)
    async with Client(server.url, timeout=0.1, lease_seconds=SHORT) as client:
        server.pause()
        with pytest.raises(Unavailable, match="no answer within 1 s"):
            await client.delete("c")
        with pytest.raises(Unavailable, match="no answer within 1 s"):  # though the connection now waits for longer
            await client.delete("c")
        server.resume()
        assert (await client.send("a", "hi", conversation="c")).conversation == "c"


async def test_a_client_opens_though_its_first_question_goes_unanswered(start):
    server = start(Server)
    with Proxy(server.port) as proxy:
        server.pause()
        client = Client(proxy.url, lease_seconds=SHORT)
        deleting = asyncio.create_task(client.delete("c"))
        await until(lambda: proxy.connections)
        proxy.black_hole()
        server.resume()
        assert await deleting is False
        await client.close()


async def test_closing_a_client_ends_the_calls_that_wait_for_redis(start):
    server, before = start(Server), asyncio.all_tasks()
    async with Client(server.url) as client:
        turn = await client.send("a", "hi")
        server.kill()
        waiting = [asyncio.create_task(each) for each in (turn.result(), all_events(turn), client.send("a", "hi"))]
        await asyncio.sleep(0)
    for call in waiting:
        with pytest.raises(TurnfleetError, match="closed"):
            await call
    await until(lambda: asyncio.all_tasks() == before)
