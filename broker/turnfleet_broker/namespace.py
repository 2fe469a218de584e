"""One app's keys in Redis: how they are partitioned, and what its workers offer."""

import asyncio
import contextlib
from typing import Self

from redis import exceptions

from turnfleet_broker import keys
from turnfleet_broker.connection.hints import Hints
from turnfleet_broker.connection.scripts import Scripts
from turnfleet_broker.connection.shard import Shard
from turnfleet_broker.connection.topology import Topology
from turnfleet_broker.connection.url import RedisUrl
from turnfleet_broker.errors import ConfigError, Unavailable
from turnfleet_broker.records import FORMAT
from turnfleet_broker.settings import Settings

_CLUSTER_PARTITIONS = 16
_OPEN_SECONDS = 10


def offer(kind: str, *names: str) -> str:
    """How the registry names an agent, a pool, or a tool of either."""
    return " ".join((kind, *names))


class Namespace:
    """Belongs to the event loop that opened it."""

    shared: Shard
    partitions: list[Shard]
    min_replicas: int
    uptime_seconds: float
    """Of the youngest primary, when the namespace was opened."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.topology = Topology(RedisUrl(settings.redis_url), patience=max(1, settings.heartbeat_seconds))
        self._closing = contextlib.AsyncExitStack()
        self._closing.push_async_callback(self.topology.close)

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        self = cls(settings)
        try:
            await self._open()
        except BaseException as error:
            await self.close()
            if isinstance(error, exceptions.AuthenticationError | exceptions.NoPermissionError):
                raise ConfigError(f"Redis at {self.topology.url} refused the user: {error}") from None
            if isinstance(error, exceptions.RedisError | OSError):
                raise Unavailable(f"cannot reach Redis at {self.topology.url}: {error}") from None
            raise
        return self

    async def close(self) -> None:
        await self._closing.aclose()

    def partition(self, key: str) -> Shard:
        return self.partitions[keys.partition_of(key, len(self.partitions))]

    async def announce(self, offers: list[str]) -> None:
        """Also writes the namespace's own record again, in case Redis has lost everything."""
        await asyncio.gather(
            self.shared.run("open_namespace", FORMAT, len(self.partitions), self.min_replicas),
            self.shared.run("announce", int(self.settings.lease_seconds * 1000), *offers),
        )

    async def offered(self, *offers: str) -> bool:
        return bool(await self.shared.run("offered", *offers))

    async def agents(self, timeout: float) -> set[str]:
        offers = (each.decode().split(" ") for each in await self.shared.run("offered", timeout=timeout))
        return {words[1] for words in offers if words[0] == "agent"}

    async def erase(self) -> None:
        """Delete everything. Only for a throwaway namespace whose workers have stopped."""
        for shard in [*self.partitions, self.shared]:
            cursor = b"0"
            while (cursor := await shard.run("erase_keys", cursor, timeout=_OPEN_SECONDS)) not in (b"0", 0):
                pass

    async def _open(self) -> None:
        settings, topology = self.settings, self.topology
        servers = await topology.discover()
        for server in servers:
            _check_server(server)
        self.uptime_seconds = min(float(server.get("uptime_in_seconds", "inf")) for server in servers)
        scripts, hints = Scripts(sharded=topology.cluster, db=topology.url.db), Hints(topology)
        self._closing.push_async_callback(hints.close)

        # Looked at only now, and stored: a primary that has been cut off sees no replicas.
        replicas = int(all(server.get("connected_slaves", "0") != "0" for server in servers))
        wanted = (
            FORMAT,
            settings.partitions or (_CLUSTER_PARTITIONS if topology.cluster else 1),
            replicas if settings.min_replicas is None else settings.min_replicas,
        )
        self.shared = Shard(keys.shared_prefix(settings.namespace), topology, scripts, hints, 0)
        stored_format, count, self.min_replicas = map(
            int, await self.shared.run("open_namespace", *wanted, timeout=_OPEN_SECONDS)
        )
        for name, ours, stored in (
            ("format", FORMAT, stored_format),
            ("partitions", settings.partitions, count),
            ("min_replicas", settings.min_replicas, self.min_replicas),
        ):
            if ours not in (None, stored):
                raise ConfigError(f"namespace {settings.namespace!r} was made with {name} {stored}, not {ours}")
        self.partitions = [
            Shard(keys.partition_prefix(settings.namespace, index, count), topology, scripts, hints, self.min_replicas)
            for index in range(count)
        ]
        self._closing.callback(asyncio.create_task(self._watch(hints)).cancel)

    async def _watch(self, hints: Hints) -> None:
        """A primary that has been replaced may go on answering, so errors alone would never tell us."""
        while True:
            await asyncio.sleep(self.settings.heartbeat_seconds)
            await self.topology.refresh()
            hints.check()


def _check_server(info: dict[str, str]) -> None:
    if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        raise ConfigError(
            f"Redis has maxmemory-policy {policy}, which would delete conversations; set it to noeviction"
        )
    if int(info.get("redis_version", "7").partition(".")[0]) < 7:
        raise ConfigError(f"Redis {info['redis_version']} is too old; turnfleet needs 7.0 or later")
