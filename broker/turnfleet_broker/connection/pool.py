"""redis-py's own connection pool, for a library that wants one, from any of our URLs but a Cluster's."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from redis.asyncio import BlockingConnectionPool
from redis.asyncio.connection import Connection
from redis.exceptions import AuthenticationError, NoPermissionError, RedisError

from turnfleet_broker.connection.topology import Topology
from turnfleet_broker.connection.url import RedisUrl
from turnfleet_broker.errors import ConfigError, Unavailable

_CONNECTIONS = 8
_PATIENCE_SECONDS = 5


@asynccontextmanager
async def plain_pool(redis_url: str) -> AsyncIterator[BlockingConnectionPool]:
    """To the server that is primary now. After a fault, open another."""
    url = RedisUrl(redis_url)
    topology = Topology(url, _PATIENCE_SECONDS)
    try:
        await topology.discover()
    except (AuthenticationError, NoPermissionError) as error:
        raise ConfigError(f"Redis at {url} refused the user: {error}") from None
    except RedisError as error:
        raise Unavailable(f"cannot reach Redis at {url}: {error}") from None
    finally:
        await topology.close()
    if topology.cluster:
        raise ConfigError(f"Redis at {url} is a Cluster")

    def connect() -> Connection:
        connection = url.connection(topology.primary(0))
        connection.socket_timeout = _PATIENCE_SECONDS  # or a half-open socket would be waited on for ever
        return connection

    pool = BlockingConnectionPool(_CONNECTIONS, timeout=None, connection_class=connect)  # type: ignore[arg-type]
    try:
        yield pool
    finally:
        await pool.disconnect()
