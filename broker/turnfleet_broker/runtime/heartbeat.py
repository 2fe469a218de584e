"""The thread that keeps a worker's leases, and ends those of the dead.

It has its own event loop and connections, so a tool that blocks the worker's loop does not cost it its work.
"""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from redis.crc import key_slot

from turnfleet_broker.connection.shard import Shard
from turnfleet_broker.connection.url import Address
from turnfleet_broker.errors import TurnfleetError
from turnfleet_broker.keys import partition_prefix
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.runtime import metrics, registry
from turnfleet_broker.runtime.census import Census
from turnfleet_broker.runtime.lease import Lease

if TYPE_CHECKING:
    from turnfleet_broker.runtime.role import Role

log = logging.getLogger("turnfleet")

_LEASES_PER_SCRIPT = 500
_STOP_SECONDS = 2


class Heartbeat:
    def __init__(self, role: "Role[Any]") -> None:
        self._role, self._settings = role, role.settings
        self._tell = asyncio.get_running_loop().call_soon_threadsafe
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._run())
        self._thread = threading.Thread(target=self._serve, name="heartbeat", daemon=True)
        self._thread.start()
        self.reached_redis_at = time.monotonic()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    async def stop(self) -> None:
        with contextlib.suppress(RuntimeError):  # the thread has died
            self._loop.call_soon_threadsafe(self._task.cancel)
        until = time.monotonic() + _STOP_SECONDS
        while self.alive and time.monotonic() < until:  # not in the executor, which tools may have filled
            await asyncio.sleep(0.002)

    def _serve(self) -> None:
        with contextlib.closing(self._loop), contextlib.suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)

    async def _run(self) -> None:
        role, namespace = self._role, await self._open()
        census = Census(namespace, role.name, role.reaped_streams, role.overseer)
        metrics.REDIS_UP.labels(role.kind).set_function(census.is_recent)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._every_beat(partial(self._announce, namespace)))
                tasks.create_task(self._every_beat(census.take))
                for index in range(len(namespace.partitions)):
                    tasks.create_task(self._every_beat(_PartitionBeat(self, namespace, index).beat))
        finally:
            if role.drained:
                await registry.leave(namespace, role.name)
            await namespace.close()

    async def _open(self) -> Namespace:
        while True:
            with contextlib.suppress(TurnfleetError):
                return await Namespace.open(self._settings)
            await asyncio.sleep(0.1)

    async def _every_beat(self, beat: Callable[[], Awaitable[None]]) -> None:
        while True:
            due = time.monotonic() + self._settings.heartbeat_seconds
            if not self._role.stuck:
                try:
                    await beat()
                except Exception:
                    log.exception("a heartbeat failed")
            await asyncio.sleep(due - time.monotonic())

    async def _announce(self, namespace: Namespace) -> None:
        role = self._role
        if not role.draining:
            await namespace.announce(role.offers)
        await registry.report(namespace, role, len(role.leases), role.streams, role.reaped_streams)
        self.reached_redis_at = time.monotonic()


class _PartitionBeat:
    def __init__(self, heartbeat: Heartbeat, namespace: Namespace, index: int) -> None:
        self._role, self._tell = heartbeat._role, heartbeat._tell
        self._namespace, self._index = namespace, index
        self._slot = key_slot(partition_prefix(namespace.settings.namespace, index, len(namespace.partitions)).encode())
        self._lease = namespace.settings.lease_seconds
        self._last_beat, self._changes = time.monotonic(), namespace.topology.changes
        # Uptime tells of a restart, but not of a replica that was promoted a moment before we started.
        least_grace = namespace.settings.heartbeat_seconds if namespace.min_replicas else 0
        self._grace_until = self._last_beat + max(least_grace, self._lease - namespace.uptime_seconds)

    async def beat(self) -> None:
        shard = self._namespace.partitions[self._index]
        leases = [lease for lease in list(self._role.leases) if lease.source.partition == self._index]
        for first in range(0, len(leases) or 1, _LEASES_PER_SCRIPT):
            renewed_ms = await self._renew(shard, leases[first : first + _LEASES_PER_SCRIPT])
        for source, number in self._role.takes.copy().items():
            if source.partition == self._index:
                await shard.run("renew_take", source.stream, self._role.name, number)

        # Idle time runs on while Redis is away. If we could not reach it, perhaps the others could not either.
        now, changes = time.monotonic(), self._namespace.topology.changes
        if now - self._last_beat > self._lease / 2 or changes != self._changes:
            self._grace_until = now + self._lease
        self._last_beat, self._changes = now, changes
        # On Redis's clock, since it may also stall with our request already in its hands.
        until_ms = renewed_ms + int(self._lease * 500) if now >= self._grace_until else 0
        await asyncio.gather(*(self._reap(shard, stream, until_ms) for stream in self._role.reaped_streams))

    async def _renew(self, shard: Shard, leases: list[Lease]) -> int:
        """Returns Redis's time."""
        parts = (part for each in leases for part in (each.source.stream, each.entry, each.key, each.call, each.token))
        asked = self._namespace.topology.primary(self._slot)
        now_ms, verdicts = await shard.run("renew", self._role.name, *parts)
        self._tell(self._deliver, asked, leases, verdicts)
        return int(now_ms)

    def _deliver(self, asked: Address, leases: list[Lease], verdicts: list[bytes]) -> None:
        """Runs on the worker's loop. If that saw a failover before us, our server knows none of its new work."""
        if asked == self._role.namespace.topology.primary(self._slot):
            for lease, verdict in zip(leases, verdicts, strict=True):
                lease.renewed(verdict)

    async def _reap(self, shard: Shard, stream: str, until_ms: int) -> None:
        script = "reap_turns" if stream.startswith("turns") else "reap_calls"
        # Never sent again: by the time Redis is back, a grace is due.
        with contextlib.suppress(TurnfleetError):
            reclaimed = await shard.run(script, stream, int(self._lease * 1000), until_ms, timeout=0)
            metrics.TAKEOVERS.labels(stream).inc(reclaimed)
