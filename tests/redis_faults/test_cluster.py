"""Redis Cluster: three shards, each with a replica."""

import asyncio

import pytest

from tests.redis_faults.acl import RULES, add_user
from tests.redis_faults.shop import SHORT
from tests.support.fleet import until
from tests.support.servers import Cluster
from turnfleet import Client
from turnfleet_broker.keys import partition_prefix


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), replicas=1, durable=False) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    fail_over_after(shared_cluster, seconds=15)  # never, that is, merely because the machine is busy
    shared_cluster.wait_until_healthy()
    return shared_cluster


def fail_over_after(cluster, seconds):
    for node in cluster.nodes:
        node.client.config_set("cluster-node-timeout", seconds * 1000)


async def test_partitions_and_conversations_spread_evenly(cluster, open_shop, shop, namespace):
    running = await open_shop(cluster.replicas()[0].url)  # any node will do
    await asyncio.gather(*(shop.serves(running.client, f"c{n}") for n in range(60)))
    nodes = [node.client for node in cluster.primaries()]
    assert {len(node.keys(f"{namespace}:*}}:turns")) for node in nodes} == {5, 6}
    assert all(12 <= len(node.keys(f"{namespace}:*:log:*")) <= 28 for node in nodes)


async def test_a_fleet_runs_as_the_documented_acl_user(cluster, open_shop, shop):
    add_user(cluster.nodes, RULES)
    running = await open_shop(f"redis://shop:secret@{cluster.nodes[0].address}", namespace="turnfleet")
    await shop.serves(running.client)


async def test_a_slot_moves_under_load_and_nothing_is_repeated(cluster, open_shop, shop, namespace):
    running = await open_shop(cluster.url, partitions=1)  # all of the load, and no heartbeat to the rescue
    slot = cluster.slot(partition_prefix(namespace, 0, 1))
    home = cluster.owner(slot)
    away = next(node for node in cluster.primaries() if node is not home)
    async with shop.busy(running.client) as orders:
        for target in (away, home):
            await asyncio.to_thread(cluster.move_slot, slot, target)
            await orders.more()
    await orders.check()
    assert running.api.served == 2 * len(orders)


@pytest.mark.parametrize("fault", ["kill", "pause"])
async def test_failover_under_load_loses_no_turn_and_repeats_no_write(cluster, open_shop, shop, namespace, fault):
    running = await open_shop(cluster.seeds_url, SHORT, partitions=3)
    old = cluster.primaries()[fault == "pause"]
    async with shop.busy(running.client) as orders:
        fail_over_after(cluster, seconds=1)
        getattr(old, fault)()
        await until(lambda: old not in cluster.primaries())
        # Its successor confirms nothing until it has a replica of its own.
        await asyncio.to_thread(old.start if fault == "kill" else old.resume)
        await orders.more()
    await orders.check(may_be_unknown=True)
    async with Client(cluster.seeds_url, namespace=namespace) as newcomer:
        await shop.serves(newcomer)
