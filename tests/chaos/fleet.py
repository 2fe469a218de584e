"""All that runs: Redis under Sentinel, the model, and two zones with a coordinator, a tool worker and a client each."""

import asyncio
from contextlib import AsyncExitStack, suppress

from redis import RedisError

from tests.chaos import sabotage
from tests.chaos.load import Load
from tests.chaos.model import Model
from tests.chaos.network import Zone
from tests.chaos.plan import LEASE_SECONDS
from tests.chaos.waiting import within
from tests.chaos.workers import Worker
from tests.support.servers import SentinelSet
from turnfleet import Client
from turnfleet.testing.api import ScriptedAPI


class Fleet:
    def __init__(self, folder, evidence, sabotaged):
        self.evidence, self.ledger = evidence, folder / "ledger.jsonl"
        self.corrupt_entries = set()
        self._folder, self._sabotaged = folder, sabotaged
        self._settings = {"lease_seconds": LEASE_SECONDS, **sabotage.settings(sabotaged)}

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            self.redis = stack.enter_context(SentinelSet(self._folder / "redis"))
            self.api = await enter(ScriptedAPI(Model(self.evidence), keep_requests=False))
            self.zones = [await enter(Zone(self.redis)) for _ in range(2)]
            self.workers = [
                await enter(Worker(role, index, self._folder, self._variables(zone), self.evidence))
                for role in ("coordinator", "tools")
                for index, zone in enumerate(self.zones)
            ]
            await self.wait_until_up()
            self.load = Load([await enter(Client(zone.url, **self._settings)) for zone in self.zones], self.evidence)
            stack.push_async_callback(self.load.finish, 0)
            self._cleanup = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._cleanup.aclose()

    @property
    def proxies(self):
        return [proxy for zone in self.zones for proxy in zone.proxies]

    def names_in(self, zone):
        return [worker.name for worker in self.workers if worker.zone == zone]

    async def wait_until_up(self):
        for worker in self.workers:
            await worker.wait_until_up()

    async def primary(self):
        return await asyncio.to_thread(self.redis.primary)

    async def busy_worker(self, role, rng):
        """One that holds work, unless none does for a whole lease."""
        workers = rng.sample([worker for worker in self.workers if worker.role == role], 2)
        for worker in workers:
            await worker.wait_until_up()

        async def busy():
            for worker in workers:
                if await self.held_by(worker):
                    return worker
            return None

        return await within(LEASE_SECONDS, busy) or workers[0]

    async def held_by(self, worker):
        """How many leases Redis lists for it, or None while Redis does not say."""

        def count(consumer):
            client = self.redis.primary().client
            listed = (each for group in self.groups(client) for each in client.xinfo_consumers(*group))
            return sum(each["pending"] for each in listed if each["name"].decode() == consumer)

        with suppress(RedisError, OSError, ValueError, AttributeError):  # a kill closes the socket under this thread
            return await asyncio.to_thread(count, worker.consumer)
        return None

    @staticmethod
    def groups(client):
        """Each stream of work, with its consumer group."""
        streams = sorted([*client.keys("*}:turns*"), *client.keys("*}:calls:*")])
        return [(stream, group["name"]) for stream in streams for group in client.xinfo_groups(stream)]

    def _variables(self, zone):
        return {f"TURNFLEET_{name.upper()}": str(value) for name, value in self._settings.items()} | {
            "TURNFLEET_REDIS_URL": zone.url,
            "ANTHROPIC_BASE_URL": self.api.url,
            "ANTHROPIC_API_KEY": "scripted",
            "CHAOS_LEDGER": str(self.ledger),
            "CHAOS_SABOTAGE": self._sabotaged or "",
        }
