"""Readers come, go and dawdle. They share one subscriber and one command connection."""

import asyncio
import gc
import random
from contextlib import aclosing

from tests.redis_faults.shop import NEVER, text_of
from tests.support.fleet import all_events, app, shown, until
from tests.support.servers import Server
from turnfleet.testing import Reply
from turnfleet_broker.client.reader import _MAX_FRAMES, Reader
from turnfleet_broker.runtime import live


def alive(kind):
    gc.collect()
    return [each for each in gc.get_objects() if type(each) is kind]


def broker_tasks():
    return {task for task in asyncio.all_tasks() if "turnfleet_broker" in task.get_coro().cr_code.co_filename}


async def test_readers_that_leave_at_random_leak_nothing_and_get_only_their_own(start, open_shop, shop):
    server, dice = start(Server), random.Random(7)
    client = (await open_shop(server.url)).client
    await shop.serves(client, "warm-up")
    await until(lambda: not server.client.pubsub_channels("*watch*"))
    tasks, readers = broker_tasks(), len(alive(Reader))

    async def listen(name, turn, events):
        async for event in turn.events():  # never closed: it is left to the garbage collector
            assert event.turn == turn.id
            assert event.type != "text" or event.text in text_of(name)
            if not (events := events - 1):
                return

    async def page(name, turn, _):
        assert {message.turn for message in (await client.messages(name)).messages} <= {turn.id}

    async def wait(name, turn, _):
        assert (await client.turn(name, turn.id).result()).text == f"Charged {name}."

    async def customer(name):
        turn = await client.send("a", name, conversation=name)
        for _ in range(30):
            task = asyncio.create_task(dice.choice([listen, page, wait])(name, turn, dice.randint(1, 6)))
            for _ in range(dice.choice([1, 2, 3, 5, 8, 30])):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            endings.add("cancelled" if task.cancelled() else task.result())
        assert shown(await all_events(turn)) == text_of(name)

    endings = set()
    await asyncio.gather(*(customer(f"c{n}") for n in range(30)))
    assert endings == {"cancelled", None}
    await until(lambda: len(alive(Reader)) <= readers and not server.client.pubsub_channels("*watch*"))
    await until(lambda: broker_tasks() <= tasks)


async def test_a_slow_reader_holds_little_and_misses_nothing(fleet, monkeypatch):
    monkeypatch.setattr(live, "COALESCE_SECONDS", 0)
    text = "".join(f"{n} " for n in range(150))
    running = await fleet(app(), [Reply(text, chunk=2, delay=0.001)], lease_seconds=NEVER)
    turn = await running.client.send("a", "hi")
    async with aclosing(turn.events()) as slow:
        events = [await anext(slow)]
        assert shown(await all_events(turn)) == text  # the slow one holds nobody up
        assert max(len(reader._frames) for reader in alive(Reader)) <= _MAX_FRAMES
        events += [event async for event in slow]
    assert (shown(events), events[-1].type) == (text, "result")


async def test_connections_do_not_grow_with_conversations(start, open_shop, shop):
    server = start(Server)
    client = (await open_shop(server.url, partitions=4)).client
    await shop.serves(client)
    # Commands and pub/sub for the client and both roles, a heartbeat for each role, the intake's, and the test's own.
    await until(lambda: server.client.info("clients")["connected_clients"] == 10)
    ever = server.client.info("stats")["total_connections_received"]
    await asyncio.gather(*(shop.serves(client, f"c{n}") for n in range(150)))
    assert server.client.info("stats")["total_connections_received"] == ever
