"""The faults. Each is a function of the fleet and a seeded `Random`, and returns when it has been healed.

Those of one track come one after another, and the tracks run side by side. So faults overlap, but Redis never
loses both nodes. Only a fault that opens an incident may cost a lease or a write; the rest must go unnoticed.
"""

import asyncio
import signal
from asyncio import to_thread
from functools import partial

from tests.chaos import plan
from tests.chaos.plan import BLOCKED_SECONDS, LEASE_SECONDS
from tests.chaos.waiting import until, within


async def kill(role, fleet, rng):
    worker = await fleet.busy_worker(role, rng)
    with fleet.evidence.incident("kill -9", silenced=[worker.name]):
        await worker.end(signal.SIGKILL)
    await worker.wait_until_up()


async def freeze(role, fleet, rng):
    """It wakes just after its work has gone to another, when what it still believes does the most harm."""
    worker = await fleet.busy_worker(role, rng)

    async def dispossessed():
        return await fleet.held_by(worker) == 0

    with fleet.evidence.incident("SIGSTOP", silenced=[worker.name]):
        worker.signal(signal.SIGSTOP)
        await asyncio.sleep(LEASE_SECONDS)
        await within(3 * LEASE_SECONDS, dispossessed)
        await asyncio.sleep(rng.uniform(0, 0.3))
        worker.signal(signal.SIGCONT)


async def terminate(role, fleet, rng):
    worker = await fleet.busy_worker(role, rng)
    await worker.end(signal.SIGTERM)
    await worker.wait_until_up()


async def block_loop(role, fleet, rng):
    (await fleet.busy_worker(role, rng)).signal(signal.SIGUSR1)
    await asyncio.sleep(BLOCKED_SECONDS)


async def roll_back(role, fleet, rng):
    """One worker runs the old version for a while, as in a deploy."""
    worker = await fleet.busy_worker(role, rng)
    for app, seconds in (("old_app", LEASE_SECONDS), ("app", 0)):
        worker.app = app
        await worker.end(signal.SIGTERM)
        await worker.wait_until_up()
        await asyncio.sleep(seconds)


async def poison(role, fleet, rng):
    conversation = plan.poisoned(rng, plan.POISONS[role])
    await until(fleet.load.start(conversation).done, f"the poison of {conversation.id} to be set aside", 120)


async def restart_redis(fleet, rng):
    primary = await fleet.primary()
    with fleet.evidence.incident("restart", rewinds=True):  # a slow one turns into a failover
        await to_thread(primary.kill)
        await to_thread(primary.start)
        await to_thread(fleet.redis.wait_until_healthy)


async def fail_over(fleet, rng):
    primary = await fleet.primary()
    with fleet.evidence.incident("failover", rewinds=True):
        await to_thread(primary.kill)
        await to_thread(fleet.redis.wait_for_failover, primary)
        await to_thread(primary.start)
        await to_thread(fleet.redis.wait_until_healthy)


async def lag_then_fail_over(fleet, rng):
    with fleet.evidence.incident("lagging replica", rewinds=True):
        await to_thread(fleet.redis.lag_replica)
        await asyncio.sleep(rng.uniform(0.5, 1.5))
        await fail_over(fleet, rng)


async def lag_replica(fleet, rng):
    with await to_thread(fleet.redis.lag_replica):
        await asyncio.sleep(rng.uniform(0.5, 1.5))
    await to_thread(fleet.redis.wait_until_healthy)


async def isolate_primary(fleet, rng):
    """A split brain: one zone stays with the old primary for more than a lease, and the other moves on."""
    zone = rng.randrange(2)
    with fleet.evidence.incident("isolated primary", silenced=fleet.names_in(zone), rewinds=True):
        with await to_thread(fleet.redis.isolate_primary) as isolation:
            fleet.zones[zone].stuck_with = isolation.server
            await to_thread(fleet.redis.wait_for_failover, isolation.server)
            await asyncio.sleep(1.5 * LEASE_SECONDS)
            fleet.zones[zone].stuck_with = None
        await to_thread(fleet.redis.wait_until_healthy)


async def flush_scripts(fleet, rng):
    await to_thread((await fleet.primary()).client.script_flush)


async def destroy_groups(fleet, rng):
    client = (await fleet.primary()).client
    for stream, group in await to_thread(fleet.groups, client):
        await to_thread(client.xgroup_destroy, stream, group)


async def corrupt_entries(fleet, rng):
    client = (await fleet.primary()).client
    for stream, _ in await to_thread(fleet.groups, client):
        for fields in ({b"\xff": rng.randbytes(40)}, {"conversation": "nobody", "call": "{", "record": "]"}):
            fleet.corrupt_entries.add(await to_thread(client.xadd, stream, fields))


async def drop_connections(fleet, rng):
    for _ in range(3):
        for proxy in fleet.proxies:
            proxy.drop_all()
        await asyncio.sleep(rng.uniform(0, 0.4))


async def lose_replies(fleet, rng):
    """Of sends, commits and results, each known by a word in its request, and of any script at all."""
    for word in rng.sample([b'"turn_started"', b'"replied"', b'"call_dispatched"', b"done ", *[b"EVALSHA"] * 4], 8):
        losses = [proxy.lose_reply(word) for proxy in fleet.proxies]
        await within(0.5, lambda losses=losses: any(lost.is_set() for lost in losses))


async def leave_half_open(fleet, rng):
    """It takes a second to notice, which is too near this run's short lease to rule out its loss."""
    zone = rng.randrange(2)
    with fleet.evidence.incident("half-open sockets", silenced=fleet.names_in(zone)):
        for proxy in fleet.zones[zone].proxies:
            proxy.black_hole()
        await asyncio.sleep(LEASE_SECONDS)


async def drop_pubsub(fleet, rng):
    for muted, seconds in ((True, 1.5 * LEASE_SECONDS), (False, 0)):
        for proxy in fleet.proxies:
            proxy.mute_pubsub(muted)
        await asyncio.sleep(seconds)


def _of_role(role):
    faults = {
        "kill -9": kill,
        "SIGSTOP": freeze,
        "SIGTERM": terminate,
        "blocked loop": block_loop,
        "old version": roll_back,
        "poison": poison,
    }
    return {kind: partial(fault, role) for kind, fault in faults.items()}


TRACKS = {
    "coordinator": _of_role("coordinator"),
    "tools": _of_role("tools"),
    "redis": {
        "restart": restart_redis,
        "failover": fail_over,
        "lagging replica": lag_replica,
        "failover to a lagging replica": lag_then_fail_over,
        "isolated primary": isolate_primary,
        "script flush": flush_scripts,
        "destroyed groups": destroy_groups,
        "corrupt entries": corrupt_entries,
    },
    "network": {
        "dropped connections": drop_connections,
        "lost replies": lose_replies,
        "half-open sockets": leave_half_open,
        "dropped pub/sub": drop_pubsub,
    },
}
KINDS = sum(map(len, TRACKS.values()))
