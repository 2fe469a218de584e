"""Carries results from a partition's outbox to the streams that intake entries named in `reply_to`."""

import asyncio
import itertools
from collections import defaultdict
from typing import NamedTuple

from turnfleet_broker.connection.commands import Argument
from turnfleet_broker.keys import split_key
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.records import TurnEnded, decode_record, encode
from turnfleet_broker.relay import metrics
from turnfleet_broker.relay.lead import Lead, keep_doing
from turnfleet_broker.relay.outbox import Bell


class _Reply(NamedTuple):
    id: bytes
    stream: str
    fields: list[Argument]


class Replies:
    def __init__(self, namespace: Namespace, partition: int) -> None:
        self._namespace, self._partition = namespace, partition
        self._heartbeat = namespace.settings.heartbeat_seconds
        self._lead = Lead(namespace.settings, namespace.partitions[partition], "replies_take")
        self._bell = Bell(namespace.partitions[partition], "outbox:replies")
        self._done: list[Argument] = []
        self._leading = False

    async def run(self) -> None:
        try:
            await keep_doing(self._relay_some, "replies", self._heartbeat)
        finally:
            if self._leading:
                await self._lead.let_go(*self._done)

    async def _relay_some(self) -> None:
        # What is about to be told must outlast a failover. A look that finds nothing need not wait for replicas.
        taken = await self._lead.take(*self._done, durable=self._leading)
        confirmed = self._leading or not self._namespace.min_replicas
        self._done, self._leading = [], bool(taken)
        if taken == []:
            await self._bell.wait(self._heartbeat)
        elif taken and confirmed:
            by_stream = defaultdict(list)
            for reply in itertools.starmap(_reply, taken):
                by_stream[reply.stream].append(reply)
            await asyncio.gather(*itertools.starmap(self._tell, by_stream.items()))

    async def _tell(self, stream: str, replies: list[_Reply]) -> None:
        words = (word for reply in replies for word in (reply.id, len(reply.fields), *reply.fields))
        added = await self._namespace.beside(stream).run("reply", self._partition, *words, durable=True)
        if added < 0:
            metrics.GIVEN_UP.inc(len(replies))
        else:
            metrics.DELIVERED.inc(added)
        reason = f"{stream} is not a stream that can be added to" if added < 0 else ""
        self._done += (word for reply in replies for word in (reply.id, reason))


def _reply(id: bytes, key: bytes, reply_to: bytes, error: bytes, stored: bytes) -> _Reply:
    stream, _, entry = reply_to.decode().partition(" ")
    tenant, conversation = split_key(key.decode())
    fields: dict[str, Argument] = {"entry": entry, "tenant": tenant, "conversation": conversation}
    if error:
        fields |= {"status": "rejected", "reason": error}
    elif isinstance(record := decode_record(stored), TurnEnded):
        result = record.result
        fields |= {"turn": record.turn, "status": result.status, "reason": result.reason, "text": result.text}
        fields["result"] = encode(result)
    else:
        fields |= {"status": "failed", "reason": "its stored result is corrupt"}
    return _Reply(id, stream, [word for pair in fields.items() for word in pair])
