"""What a partition still owes the webhooks. An entry stays here until it is delivered, given up or erased."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from turnfleet_broker.namespace import Namespace
from turnfleet_broker.records import Record, decode_record
from turnfleet_broker.relay.outbox import Bell


class Pending(NamedTuple):
    id: str
    webhook: str
    age_seconds: float


class Logged(NamedTuple):
    key: str
    record: Record
    at: float
    """Seconds since the epoch."""
    fingerprint: str
    """The same whenever this record is delivered, and says nothing of it."""


class Deliveries:
    def __init__(self, namespace: Namespace, partition: int) -> None:
        self._namespace, self._shard = namespace.settings.namespace, namespace.partitions[partition]
        self.bell = Bell(self._shard, "outbox:webhooks")

    async def pending(self, after: str, takers: Iterable[tuple[str, str]]) -> tuple[list[Pending], bool]:
        """A page, and whether more may follow. New events get one for each pair of their kind and a webhook."""
        more, page = await self._shard.run("deliveries_list", after, *(word for pair in takers for word in pair))
        return [Pending(id.decode(), webhook.decode(), age_ms / 1000) for id, webhook, age_ms in page], bool(more)

    async def read(self, id: str) -> Logged | None:
        """None if it is no longer pending. No failover takes back what this returns."""
        if not (found := await self._shard.run("delivery_read", id, durable=True)):
            return None
        key, entry, stored = found
        fingerprint = hashlib.blake2b(b" ".join((self._namespace.encode(), key, entry)), digest_size=16).hexdigest()
        return Logged(key.decode(), decode_record(stored), int(entry.partition(b"-")[2]) / 1000, fingerprint)

    async def close(self, id: str, *, given_up_because: str = "") -> None:
        await self._shard.run("delivery_close", id, given_up_because)
