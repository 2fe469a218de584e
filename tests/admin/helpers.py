import json

from tests.support.fleet import until
from turnfleet import Selection
from turnfleet_broker.runtime import registry

EVERYTHING = Selection(everything=True)


def named(*conversations, tenant="default"):
    return Selection(conversations=conversations, tenant=tenant)


async def ids(client, selection=EVERYTHING, limit=1000):
    """Of all pages."""
    found, after = [], None
    while True:
        page = await client.admin.conversations(selection, after=after, limit=limit)
        found += [each.id for each in page.conversations]
        if not (after := page.cursor):
            return found


async def reaches(client, state, conversation="c"):
    async def there():
        return (await client.admin.conversation(conversation, tenant=client.tenant)).state == state

    await until(there)


async def registered(running, count):
    async def all_there():
        return sum(worker.alive for worker in (await running.client.admin.status()).workers) == count

    await until(all_there)


async def stop_workers(running):
    """As a crash does, and then without waiting a lease for them to count as dead."""
    for role in [*running.coordinators, *running.tool_workers]:
        await running.kill(role)
        await registry.leave(await running.client._connections.namespace(), role.name)


async def exported(client, selection=EVERYTHING, with_context=True):
    return [line async for line in client.admin.export(selection, with_context=with_context)]


def as_line(value):
    return json.dumps(value).encode() + b"\n"


def stored(redis, namespace):
    """All that the namespace holds, as text by key."""
    readers = {
        b"string": redis.get,
        b"hash": redis.hgetall,
        b"set": redis.smembers,
        b"list": lambda key: redis.lrange(key, 0, -1),
        b"zset": lambda key: redis.zrange(key, 0, -1),
        b"stream": redis.xrange,
        b"none": lambda key: "",
    }
    return {key.decode(): repr(readers[redis.type(key)](key)) for key in redis.scan_iter(f"{namespace}:*", 1000)}
