"""The client of commands that send, watch and cancel."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from turnfleet.cli import discovery
from turnfleet_broker.client.client import Client
from turnfleet_broker.errors import Unavailable


@asynccontextmanager
async def connect(tenant: str, redis_url: str | None, namespace: str | None) -> AsyncIterator[Client]:
    """To the Redis that was named, else to that of a running `dev`, else to the default."""
    if not redis_url and (dev := discovery.find(Path.cwd())):
        redis_url, namespace = dev.redis_url, namespace or dev.namespace
    async with AsyncExitStack() as stack:
        try:
            client = await stack.enter_async_context(Client(redis_url or None, tenant=tenant, namespace=namespace))
        except Unavailable as error:
            if redis_url:
                raise
            raise Unavailable(f"{error} (run `turnfleet dev` in this folder, or set TURNFLEET_REDIS_URL)") from None
        yield client
