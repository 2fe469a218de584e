"""Once and in order, through full queues and faults."""

import pytest

from tests.intake.support import Caller, check_once_and_in_order, echo, inputs
from tests.support.fleet import Workbench, call, until
from tests.support.proxy import Proxy
from tests.support.servers import Server
from turnfleet.testing import Reply
from turnfleet_broker.relay import held
from turnfleet_broker.relay.lead import Lead

NEVER = 3600
"""A lease so long that no heartbeat comes to the rescue."""


def holding(request):
    return Reply(call("read", "x", held=True)) if request.prompt == "hold" and not request.step else echo(request)


async def test_many_coordinators_relay_each_entry_once_and_in_order(start, caller):
    early = caller.add_many("xyz", 10)
    running = await start(coordinators=3, lease_seconds=NEVER)

    await check_once_and_in_order(caller, running.client, early, "xyz")


async def test_that_holds_even_if_all_of_them_think_that_they_lead(start, caller, monkeypatch):
    made = Lead.__init__
    monkeypatch.setattr(Lead, "__init__", lambda self, *args: made(self, *args) or setattr(self, "_name", "same"))
    running = await start(coordinators=3, max_queued_per_conversation=4)

    await check_once_and_in_order(caller, running.client, caller.add_many("xyz", 10), "xyz")


async def test_a_full_conversation_waits_and_the_others_pass_it(start, caller):
    bench = Workbench()
    running = await start(bench.app(), holding, max_queued_per_conversation=2)
    caller.add("hold", conversation="full", reply_to=None)
    await bench.reached("+x")
    for number in range(6):
        caller.add(str(number), conversation="full")
    caller.add(conversation="other")

    assert [reply["conversation"] for reply in await caller.replies(1)] == ["other"]
    await until(lambda: caller.redis.xlen(caller.intake) == 4)
    caller.add("6", conversation="full")
    bench.release("x")

    assert [reply["text"] for reply in (await caller.replies(8))[1:]] == [f"re: {number}" for number in range(7)]
    assert (caller.dead_letters(), len(await inputs(running.client, "other"))) == ([], 1)


async def test_a_full_queue_loses_nothing(start, caller, monkeypatch):
    monkeypatch.setattr(held, "_MOST_CONVERSATIONS", 3)
    monkeypatch.setattr("turnfleet_broker.relay.intake._BATCH", 4)
    running = await start(max_queued=2)

    await check_once_and_in_order(caller, running.client, caller.add_many("stuvwxyz", 2), "stuvwxyz")


async def test_an_entry_that_comes_back_does_not_revive_its_conversation(start, caller):
    running = await start()
    id = caller.add()
    await caller.replies(1)
    await caller.emptied()
    await running.client.delete("c")

    caller.redis.delete(caller.intake)  # as if its relay had died before it could delete it
    caller.redis.xadd(
        caller.intake, {"agent": "a", "conversation": "c", "input": "hi", "reply_to": caller.reply_to}, id
    )
    await caller.emptied()

    assert not await running.client.delete("c")


@pytest.mark.parametrize("lost", [b"turn_started", b"re: 1", b"completed"], ids=["send", "commit", "reply"])
async def test_a_lost_answer_doubles_nothing(start, caller, real_redis, lost):
    with Proxy(real_redis.port) as proxy:
        running = await start(redis_url=proxy.url)
        happened = proxy.lose_reply(b"status\r\n$9\r\n" + lost if lost == b"completed" else lost)

        await check_once_and_in_order(caller, running.client, caller.add_many("x", 3), "x")

        assert happened.is_set()
        await running.kill(running.coordinators[0])


async def test_a_restart_of_redis_loses_nothing(start, namespace, tmp_path):
    with Server(tmp_path, durable=True) as server:
        running, caller = await start(redis_url=server.url, lease_seconds=1), Caller(server.client, namespace)
        ids = caller.add_many("xy", 10)
        await until(lambda: server.client.exists(caller.reply_to))
        server.kill()
        server.start()

        await check_once_and_in_order(caller, running.client, ids, "xy")
        caller.add(conversation="later")
        assert (await caller.replies(21))[-1]["conversation"] == "later"


async def test_a_coordinator_that_leaves_hands_the_intake_over_at_once(start, caller):
    bench = Workbench()
    running = await start(bench.app(), holding, max_queued_per_conversation=1, lease_seconds=NEVER)
    for text in ("hold", "queued", "held back"):
        caller.add(text)
    await bench.reached("+x")
    await running.add_coordinator()

    await running.drain(running.coordinators[0])
    caller.add(conversation="other")

    assert (await caller.replies(1))[0]["conversation"] == "other"


async def test_an_intake_that_is_no_stream_costs_no_coordinator_its_life(start, caller, caplog):
    caller.redis.rpush(caller.intake, "a mistake")
    running = await start(lease_seconds=0.4)
    await until(lambda: "a relay failed" in caplog.text)

    caller.redis.delete(caller.intake)
    caller.add()

    await caller.replies(1)
    assert running.coordinators[0].live


async def test_an_idle_coordinator_only_blocks_on_one_connection(start, tmp_path):
    with Server(tmp_path) as server:
        await start(redis_url=server.url, lease_seconds=NEVER)
        await until(lambda: server.client.info("clients")["blocked_clients"] == 1)

        assert server.client.keys("*intake*") == []
