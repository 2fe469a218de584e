import asyncio
from contextlib import AsyncExitStack

import redis

from tests.admin import story
from tests.admin.helpers import EVERYTHING, exported, ids, reaches
from tests.admin.test_moving import goes_on_with_the_story
from tests.support.fleet import app, take_until, until
from tests.support.servers import Cluster
from turnfleet import Selection
from turnfleet.testing import Fleet


async def test_a_fleet_moves_to_a_cluster_and_is_run_there(fleet, tmp_path):
    source = await fleet(story.APP, story.SCRIPT)
    await story.tell(source)
    with Cluster(tmp_path, durable=False) as cluster:
        async with AsyncExitStack() as stack:

            def start(*args, **options):
                return stack.enter_async_context(Fleet(*args, **{"redis_url": cluster.url, **options}))

            await goes_on_with_the_story(start, await exported(source.client), partitions=None)
            await is_run(await start(app(), lambda request: "Hello."), cluster)


async def is_run(running, cluster):
    client, admin = running.client, running.client.admin
    await admin.pause(Selection(agent="a"))
    names = [(await client.send("a", "hi", conversation=f"c{n}")).conversation for n in range(40)]
    for name in names:
        await reaches(client, "paused", name)
    assert sorted(await ids(client, limit=7)) == sorted(names)

    async def first_result():
        return (await take_until(admin.tail(), lambda each: each.event.type == "result"))[-1].event.result.text

    tailing = asyncio.create_task(first_result())
    await until(lambda: sum(len(node.client.pubsub_shardchannels("*:states")) for node in cluster.nodes) == 16)
    assert (await admin.resume(EVERYTHING)).count == 40
    assert await tailing == "Hello."

    with redis.RedisCluster.from_url(cluster.url) as anywhere:
        anywhere.xadd(f"{running.settings.namespace}:intake", {"agent": "nobody", "input": "hi"})

    async def letters():
        return (await admin.dead_letters()).letters

    await until(letters)
    [letter] = await letters()
    assert (await admin.retry_dead(ids=[letter.id])).count == 1
    await until(letters)

    facts = await admin.checkup()
    assert (facts.cluster, facts.partitions, facts.problem) == (True, 16, "")
    assert {server.address for server in facts.servers} == {node.address for node in cluster.nodes}
    assert (await admin.delete(EVERYTHING)).count == 40
    status = await admin.status()
    assert sum(status.states.values()) == status.dead_letters == 0
