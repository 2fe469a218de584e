"""One app's keys in Redis: how they are partitioned, and what its workers offer."""

import asyncio
import contextlib
import time
from functools import partial
from typing import Self

from redis import exceptions

from turnfleet_broker import keys
from turnfleet_broker.connection.hints import Hints
from turnfleet_broker.connection.link import NoAnswer
from turnfleet_broker.connection.scripts import Scripts
from turnfleet_broker.connection.shard import Shard, is_passing
from turnfleet_broker.connection.topology import Topology
from turnfleet_broker.connection.url import RedisUrl
from turnfleet_broker.errors import ConfigError, NotFound, Unavailable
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
    async def open(cls, settings: Settings, *, create: bool = True) -> Self:
        self = cls(settings)
        try:
            await self._open(create)
        except BaseException as error:
            await self.close()
            if isinstance(error, exceptions.AuthenticationError | exceptions.NoPermissionError):
                raise ConfigError(f"Redis at {self.topology.url} refused the user: {error}") from None
            if type(error) is exceptions.ResponseError and not is_passing(error):  # no such database, say
                raise ConfigError(f"Redis at {self.topology.url} refused: {error}") from None
            if isinstance(error, exceptions.RedisError | OSError):
                raise Unavailable(f"cannot reach Redis at {self.topology.url}: {error}") from None
            raise
        return self

    async def close(self) -> None:
        await self._closing.aclose()

    def partition(self, key: str) -> Shard:
        return self.partitions[keys.partition_of(key, len(self.partitions))]

    def beside(self, key: str) -> Shard:
        """For scripts on a key that has no hash tag. As the tag of their other keys, it puts those in its slot."""
        return self._shard(f"{self.settings.namespace}:{{{key}}}:")

    @property
    def intake(self) -> Shard:
        return self.beside(keys.intake_key(self.settings.namespace))

    async def announce(self, offers: list[str]) -> None:
        """Also writes the namespace's own record again, in case Redis has lost everything."""
        (stored_format, count, _), _ = await asyncio.gather(
            self.shared.run("open_namespace", FORMAT, len(self.partitions), self.min_replicas),
            self.shared.run("announce", int(self.settings.lease_seconds * 1000), *offers),
        )
        # A process that started just after the loss may have got in first. Its turns would never reach us.
        self._check_agreement(format=(stored_format, FORMAT), partitions=(count, len(self.partitions)))

    async def offered(self, *offers: str, grace: float = 0) -> bool:
        return bool(await self.shared.run("offered", int(grace * 1000), *offers))

    async def agents(self, timeout: float) -> set[str]:
        offers = (each.decode().split(" ") for each in await self.shared.run("offered", timeout=timeout))
        return {words[1] for words in offers if words[0] == "agent"}

    async def erase(self) -> None:
        """Delete everything. Only for a throwaway namespace whose workers have stopped."""
        for shard in [*self.partitions, self.shared]:
            cursor = b"0"
            while (cursor := await shard.run("erase_keys", cursor, timeout=_OPEN_SECONDS)) not in (b"0", 0):
                pass

    async def _open(self, create: bool) -> None:
        settings, topology = self.settings, self.topology
        servers = await self._discover()
        for server in servers:
            _check_server(server)
        self.uptime_seconds = min(float(server.get("uptime_in_seconds", "inf")) for server in servers)
        scripts = Scripts(sharded=topology.cluster, db=topology.url.db)
        hints = Hints(topology, settings.heartbeat_seconds)
        self._closing.push_async_callback(hints.close)

        # Looked at only now, and stored: a primary that has been cut off sees no replicas.
        replicas = int(all(server.get("connected_slaves", "0") != "0" for server in servers))
        wanted = (
            FORMAT,
            settings.partitions or (_CLUSTER_PARTITIONS if topology.cluster else 1),
            replicas if settings.min_replicas is None else settings.min_replicas,
        )
        self.shared = Shard(keys.shared_prefix(settings.namespace), topology, scripts, hints, 0)
        stored = await self.shared.run("open_namespace", *wanted if create else (), timeout=_OPEN_SECONDS)
        if None in stored:
            raise NotFound(f"there is no namespace {settings.namespace!r} in Redis at {topology.url}")
        stored_format, count, self.min_replicas = map(int, stored)
        self._check_agreement(
            format=(stored_format, FORMAT),
            partitions=(count, settings.partitions),
            min_replicas=(self.min_replicas, settings.min_replicas),
        )
        self._shard = partial(Shard, topology=topology, scripts=scripts, hints=hints, replicas=self.min_replicas)
        self.partitions = [self._shard(keys.partition_prefix(settings.namespace, each, count)) for each in range(count)]
        self._closing.callback(asyncio.create_task(self._watch(hints)).cancel)

    async def _discover(self) -> list[dict[str, str]]:
        """A refusal is final. Silence is not, since a process that is starting may itself be the slow one."""
        deadline = time.monotonic() + _OPEN_SECONDS
        while True:
            try:
                return await self.topology.discover()
            except NoAnswer:
                if time.monotonic() > deadline:
                    raise

    def _check_agreement(self, **values: tuple[int | bytes, int | None]) -> None:
        for name, (stored, ours) in values.items():
            if ours not in (None, int(stored)):
                raise ConfigError(
                    f"namespace {self.settings.namespace!r} was made with {name} {int(stored)}, not {ours}"
                )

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
