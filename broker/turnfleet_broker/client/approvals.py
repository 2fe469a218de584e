"""Calls that wait for a person."""

import asyncio
import heapq
from typing import Any

import msgspec
from msgspec import Struct

from turnfleet_broker.client.connections import Connections
from turnfleet_broker.errors import Conflict, NotFound
from turnfleet_broker.keys import resolve, split_key
from turnfleet_broker.records import ApprovalAnswered, ApprovalRequested, decode_record, encode


class Approval(Struct, frozen=True):
    conversation: str
    call_id: str
    name: str
    input: dict[str, Any]
    reason: str
    requested_at: float
    """Seconds since the epoch."""
    cursor: str
    """Pass the last one's as `after=` for the next page."""


async def answer(connections: Connections, key: str, call_id: str, approved: bool, by: str, reason: str) -> None:
    key, call = resolve(key, call_id)
    given = b"approved" if approved else b"denied"
    stands = await connections.run("answer", key, call, given, encode(ApprovalAnswered(call, approved, by, reason)))
    if not stands:
        raise NotFound(f"no call {call_id!r} waits for approval in conversation {split_key(key)[1]!r}")
    if stands != given:
        raise Conflict(f"call {call_id!r} has already been {stands.decode()}")


async def waiting(connections: Connections, tenant: str, after: str, limit: int) -> list[Approval]:
    shards = (await connections.namespace()).partitions
    pages = await asyncio.gather(
        *(each.run("approvals", tenant, after, limit, timeout=connections.timeout) for each in shards)
    )
    # A partition's page may have ended early, and none of its approvals may be skipped.
    horizon = min((page[-2] for page in pages if sum(map(len, page[1::2])) > 4 << 20), default=b"~")
    listed = heapq.merge(*(zip(page[::2], page[1::2], strict=True) for page in pages))
    approvals = (_approval(listing.decode(), record) for listing, record in listed if listing <= horizon)
    return [each for each in approvals if each][:limit]


def _approval(listing: str, stored: bytes) -> Approval | None:
    milliseconds, key, _ = listing.split(" ")
    if not isinstance(record := decode_record(stored), ApprovalRequested):
        return None
    call_id = "/".join([*key.split("/")[1:], record.call])
    arguments = msgspec.json.decode(record.input)
    return Approval(
        split_key(key)[1], call_id, record.name, arguments, record.reason, int(milliseconds) / 1000, listing
    )
