"""What the doctor needs to know. The servers are asked apart from the namespace, which may refuse to open on them."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from redis import exceptions

from turnfleet_broker import keys
from turnfleet_broker.client.admin.reports import Checkup, Server
from turnfleet_broker.client.admin.status import status
from turnfleet_broker.client.admin.store import Store
from turnfleet_broker.client.connections import Connections
from turnfleet_broker.connection.commands import pack
from turnfleet_broker.connection.topology import Topology
from turnfleet_broker.connection.url import Address, RedisUrl
from turnfleet_broker.errors import NotFound, TurnfleetError

T = TypeVar("T")

_PATIENCE_SECONDS = 5


async def checkup(connections: Connections) -> Checkup:
    facts = Checkup(address="", namespace=connections.settings.namespace)
    try:
        await _ask_servers(connections, facts)
        await _ask_namespace(connections, facts)
    except NotFound:
        pass
    except TurnfleetError as error:
        facts.problem = str(error)
    except (exceptions.RedisError, OSError) as error:
        facts.problem = f"cannot use Redis at {facts.address}: {error}"
    return facts


async def _ask_servers(connections: Connections, facts: Checkup) -> None:
    topology = Topology(RedisUrl(connections.settings.redis_url), max(1, min(connections.timeout, _PATIENCE_SECONDS)))
    facts.address = str(topology.url)
    try:
        await topology.discover()
        facts.cluster = topology.cluster
        facts.servers = await asyncio.gather(*(_server(topology, address) for address in topology.primaries))
    finally:
        await topology.close()


async def _server(topology: Topology, address: Address) -> Server:
    info = await topology.info(address)
    try:
        fsync = [word.decode() for word in await topology.link(address).call(pack("CONFIG", "GET", "appendfsync"))]
    except exceptions.ResponseError:  # hosted servers deny or rename it
        fsync = []

    def field(name: str, read: Callable[[str], T]) -> T | None:
        return read(info[name]) if name in info else None

    writes = [info[name] for name in ("aof_last_write_status", "rdb_last_bgsave_status") if name in info]
    return Server(
        address=f"{address[0]}:{address[1]}",
        version=info.get("redis_version"),
        append_only=field("aof_enabled", lambda text: text == "1"),
        append_fsync=fsync[1] if fsync else None,
        last_write_ok=set(writes) == {"ok"} if writes else None,
        eviction_policy=info.get("maxmemory_policy"),
        used_memory=field("used_memory", int),
        max_memory=field("maxmemory", int),
        replicas=field("connected_slaves", int),
    )


async def _ask_namespace(connections: Connections, facts: Checkup) -> None:
    store = await Store.of(connections)
    fleet, calls = await status(store), keys.calls_stream("")
    served = {pool for worker in fleet.workers if worker.alive and not worker.draining for pool in worker.pools}
    waiting = {each.stream.removeprefix(calls): each.waiting for each in fleet.backlog if each.stream.startswith(calls)}
    facts.exists, facts.partitions, facts.min_replicas = True, fleet.partitions, store.namespace.min_replicas
    facts.agents, facts.workers = fleet.agents, fleet.workers
    facts.unserved_pools = {pool: count for pool, count in waiting.items() if pool not in served}
