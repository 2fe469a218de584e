"""A fleet with a ledger, a model that follows a plan, and a view into Redis."""

import asyncio
from collections import Counter, defaultdict

from tests.crashes.app import Ledger
from tests.support.fleet import all_events, until
from turnfleet.testing import Call, Pause, Reply
from turnfleet_broker.keys import conversation_key, partition_prefix

SHORT_LEASE = 1
"""For tests that wait for leases to run out."""
LONG_LEASE = 600
"""For all others. No lease runs out by chance, and no heartbeat makes up for a hint that was not sent."""

_END_OF_TIME = 2**52


class Model:
    """Follows its prompt: "read:a read:b | pay:c" makes two calls, then one, and then ends the turn.

    Every reply begins with "Step N.". At `wait:x` it stalls until `gates["x"]` is set, at `pause:2` for 2 s.
    """

    def __init__(self):
        self.gates = defaultdict(asyncio.Event)
        self.asked = Counter()

    def __call__(self, request):
        self.asked[request.prompt, request.step] += 1
        words = [*request.prompt.split("|"), ""][request.step].split()
        return Reply(f"Step {request.step}.", *(self._part(*word.split(":")) for word in words if ":" in word))

    def _part(self, tool, name):
        if tool == "pause":
            return Pause(float(name))
        return self.gates[name] if tool == "wait" else Call(tool, {"name": name})


class Stage:
    def __init__(self, fleet, processes, redis, folder):
        self.fleet, self.processes, self.redis = fleet, processes, redis
        self.client, self.model, self.ledger = fleet.client, fleet.api.script, Ledger(folder)
        self.prefix = partition_prefix(fleet.settings.namespace, 0, 1)

    async def send(self, plan, conversation=None, agent="a", **options):
        context = {"ledger": str(self.ledger.folder)}
        return await self.client.send(agent, plan, conversation=conversation, context=context, **options)

    async def began(self, *names, times=1):
        await until(lambda: all(len(self.ledger.began(name)) >= times for name in names))

    async def asked(self, plan, step=0, times=1):
        await until(lambda: self.model.asked[plan, step] >= times)

    def key(self, kind, conversation):
        return f"{self.prefix}{kind}:{conversation_key(self.client.tenant, conversation)}"

    def length(self, stream):
        return self.redis.xlen(self.prefix + stream)

    def held(self, stream, worker=None):
        return self.redis.xpending_range(self.prefix + stream, "workers", "-", "+", 10_000, worker and worker.name)

    async def leases_pass(self, count):
        """For tests of what does not happen, however long a worker is busy."""
        await asyncio.sleep(count * self.fleet.settings.lease_seconds)

    async def expire(self, worker, *streams):
        """Have the worker's leases run out now, and reap them as any heartbeat would."""
        lease_ms = int(self.fleet.settings.lease_seconds * 1000)
        shard = (await self.client._connections.namespace()).partitions[0]
        for stream in streams:
            if ids := [each["message_id"] for each in self.held(stream, worker)]:
                self.redis.xclaim(self.prefix + stream, "workers", worker.name, 0, ids, idle=lease_ms, justid=True)
                self.redis.delete(f"{self.prefix}swept:{stream}")
                script = "reap_turns" if stream.startswith("turns") else "reap_calls"
                await shard.run(script, stream, lease_ms, _END_OF_TIME)

    async def crash(self, role):
        """Kill a role that runs in this process, and skip the wait for its leases."""
        await self.fleet.kill(role)
        await self.expire(role, *role.streams)


async def results_of(turn):
    """The turn's `tool_result` events, once it has ended."""
    return [event for event in await all_events(turn) if event.type == "tool_result"]


async def outcomes_of(turn):
    return [event.outcome for event in await results_of(turn)]


async def statuses_of(*turns):
    return [(await turn.result()).status for turn in turns]
