"""Knowing when to look at a partition's outbox, and which records it is to get."""

import asyncio
from collections.abc import Iterable

from turnfleet_broker.connection.shard import Shard
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.waiting import wait_at_most

_UNSUBSCRIBE_AFTER_LEASES = 6


class Bell:
    """Rings when an entry is posted to the stream. It lasts as long as the namespace is open."""

    def __init__(self, shard: Shard, stream: str) -> None:
        self._rung, self._stream = asyncio.Event(), stream.encode()
        shard.subscribe("outbox", self._hear)

    async def wait(self, seconds: float) -> None:
        await wait_at_most(self._rung, seconds)
        self._rung.clear()

    def _hear(self, hint: bytes) -> None:
        if hint in (self._stream, b""):
            self._rung.set()


async def subscribe(namespace: Namespace, kinds: Iterable[str]) -> None:
    """From now on, the script that logs a record of these kinds also posts it for the webhooks."""
    grace_ms = int(_UNSUBSCRIBE_AFTER_LEASES * namespace.settings.lease_seconds * 1000)
    await asyncio.gather(*(shard.run("subscribe", grace_ms, *kinds) for shard in namespace.partitions))


async def stay_subscribed(namespace: Namespace, kinds: frozenset[str]) -> None:
    """Without any kind, this ends the subscriptions of an earlier version of the app."""
    settings = namespace.settings
    while True:
        await asyncio.sleep(settings.heartbeat_seconds if kinds else settings.lease_seconds * _UNSUBSCRIBE_AFTER_LEASES)
        await subscribe(namespace, kinds)
