"""The client of commands that send and watch, and the operator's."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from turnfleet.cli import discovery
from turnfleet_broker.client.client import Client
from turnfleet_broker.errors import Unavailable

if TYPE_CHECKING:
    from turnfleet_broker.client.admin import Admin


@asynccontextmanager
async def connect(
    tenant: str, redis_url: str | None, namespace: str | None, *, create: bool = True
) -> AsyncIterator[Client]:
    async with _unopened(redis_url, namespace, tenant=tenant) as client, client if create else nullcontext():
        yield client


@asynccontextmanager
async def administer(redis_url: str | None, namespace: str | None, **settings: Any) -> AsyncIterator["Admin"]:
    """Unlike `connect`, it does not make the namespace, so a mistyped one is an error."""
    async with _unopened(redis_url, namespace, **settings) as client:
        yield client.admin


@asynccontextmanager
async def _unopened(redis_url: str | None, namespace: str | None, **options: Any) -> AsyncIterator[Client]:
    """For the Redis that was named, else that of a running `dev`, else the default."""
    if not redis_url and (dev := discovery.find(Path.cwd())):
        redis_url, namespace = dev.redis_url, namespace or dev.namespace
    client = Client(redis_url or None, namespace=namespace, **options)
    try:
        yield client
    except Unavailable as error:
        if redis_url:
            raise
        raise Unavailable(f"{error} (run `turnfleet dev` in this folder, or set TURNFLEET_REDIS_URL)") from None
    finally:
        await client.close()
