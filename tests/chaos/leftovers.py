"""What should be gone once the faults are over and every conversation has been deleted."""

import asyncio

from tests.chaos.plan import LEASE_SECONDS, PREFIX

READ = {
    b"string": ("GET",),
    b"hash": ("HGETALL",),
    b"set": ("SMEMBERS",),
    b"list": ("LRANGE", 0, -1),
    b"zset": ("ZRANGE", 0, -1),
    b"stream": ("XRANGE", "-", "+"),
}


async def still_waiting(fleet):
    """Asked when all turns have ended and before the deletes, which would hide it."""
    approvals = [f"{each.name} {each.input} still waits for approval" for each in await fleet.load.approvals()]
    return approvals + await asyncio.to_thread(list, _unfinished(fleet))


def _unfinished(fleet):
    """Sub-agents are conversations too, which only Redis shows."""
    client = fleet.redis.primary().client
    for key in client.keys("*}:state:*"):
        if client.hget(key, "turn"):
            yield f"{key.decode()} is still in a turn"
    for key in (*client.keys("*}:asks:*"), *client.keys("*}:open:*")):
        yield f"{key.decode()} still holds calls"


def find(fleet):
    client = fleet.redis.primary().client
    if fleet.api.open_streams:
        yield f"{fleet.api.open_streams} model streams are still open"
    yield from _in_keys(client)
    yield from _in_streams(client, fleet)
    _expire_half_open(client)
    for channel in client.pubsub_channels(f"*{PREFIX}*"):
        yield f"someone still subscribes to {channel.decode()}"
    for meta in client.keys("*}:meta"):
        for name, count in client.hgetall(meta).items():
            if name.startswith(b"queued:") and int(count):
                yield f"{name.decode()} still counts {int(count)} turns"
    for dead in client.keys("*}:dead"):
        for _, letter in client.xrange(dead):
            if letter.get(b"entry") not in fleet.corrupt_entries:
                yield f"sound work went to the dead letters: {letter}"


def _expire_half_open(client):
    """The proxy keeps Redis's end open, so do what TCP keepalive would. A living subscriber pings every heartbeat."""
    for subscriber in client.client_list("pubsub"):
        if int(subscriber["idle"]) > LEASE_SECONDS and subscriber["user"] == "default":
            client.client_kill_filter(_id=subscriber["id"])


def _in_keys(client):
    for key in client.scan_iter(count=1000):
        command, *arguments = READ.get(client.type(key), ("EXISTS",))  # it may just have expired
        if PREFIX in f"{key} {client.execute_command(command, key, *arguments)}":
            yield f"{key.decode()} still tells of a deleted conversation"


def _in_streams(client, fleet):
    living = {worker.consumer for worker in fleet.workers}
    for stream, group in fleet.groups(client):
        if length := client.xlen(stream):
            yield f"{stream.decode()} still has {length} entries"
        for consumer in client.xinfo_consumers(stream, group):
            if consumer["pending"] or consumer["name"].decode() not in living:
                yield f"{stream.decode()} still lists {consumer['name'].decode()}, with {consumer['pending']} leases"
