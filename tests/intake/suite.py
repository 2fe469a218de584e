"""The intake with real processes that die, on Cluster, and through a Sentinel failover."""

import asyncio

import redis

from tests.intake.support import Caller, check_once_and_in_order
from tests.support.fleet import app, until
from tests.support.processes import Processes
from tests.support.servers import Cluster, SentinelSet

served = app()
CONVERSATIONS = [f"c{number}" for number in range(40)]


async def test_coordinators_that_are_killed_or_frozen_lose_and_double_nothing(start, caller):
    running = await start(coordinators=0, lease_seconds=1, max_queued_per_conversation=3)
    lease = f"{caller.namespace}:{{{caller.intake}}}:relay"
    with Processes("tests.intake.suite:served", running.settings, running.api.url) as processes:
        frozen, killed, last = await asyncio.gather(*(processes.coordinator() for _ in range(3)))
        killed.pause()
        last.pause()
        ids = caller.add_many(CONVERSATIONS, 15)
        await caller.replies(20)
        assert caller.redis.exists(lease)
        frozen.pause()

        killed.resume()
        await caller.replies(150)
        assert caller.redis.xlen(caller.intake)
        killed.kill()
        last.resume()
        frozen.resume()

        await check_once_and_in_order(caller, running.client, ids, CONVERSATIONS)


async def test_on_cluster_also_while_the_intakes_slot_moves(start, tmp_path):
    with Cluster(tmp_path, durable=False) as cluster, redis.RedisCluster.from_url(cluster.url) as client:
        running = await start(redis_url=cluster.url, coordinators=2)
        caller = Caller(client, running.settings.namespace)
        ids = [caller.add(str(number), conversation=each).decode() for number in range(3) for each in CONVERSATIONS]
        slot = cluster.slot(caller.intake)
        target = next(node for node in cluster.primaries() if node is not cluster.owner(slot))
        await asyncio.to_thread(cluster.move_slot, slot, target)
        ids += [caller.add("3", conversation=each).decode() for each in CONVERSATIONS]

        await check_once_and_in_order(caller, running.client, ids, CONVERSATIONS)
        await until(lambda: target.client.info("clients")["blocked_clients"] == 2)


async def test_through_a_sentinel_failover(start, tmp_path, namespace):
    with SentinelSet(tmp_path, replicas=2) as servers:
        running = await start(redis_url=servers.url, coordinators=2, lease_seconds=2, max_queued_per_conversation=2)
        caller = Caller((old := servers.primary()).client, namespace)
        ids = caller.add_many(CONVERSATIONS, 6)
        await caller.replies(20)
        assert old.client.xlen(caller.intake)
        old.kill()
        await asyncio.to_thread(servers.wait_for_failover, old)

        await check_once_and_in_order(Caller(servers.primary().client, namespace), running.client, ids, CONVERSATIONS)
