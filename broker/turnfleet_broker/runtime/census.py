"""Reads the fleet-wide gauges from Redis, once per heartbeat. Among them is the load that scalers act on."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

import msgspec
from msgspec import Struct
from redis.crc import key_slot

from turnfleet_broker import keys
from turnfleet_broker.errors import TurnfleetError
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.runtime import metrics

_CALLS = keys.calls_stream("")


class Queue(NamedTuple):
    queued: int = 0
    running: int = 0
    oldest_ms: int = 0


class Stall(NamedTuple):
    """What the model is holding up."""

    interactive: int = 0
    """Steps that wait for the rate limit, each in a slot."""
    background: int = 0
    held_models: int = 0


class Overseer(Protocol):
    """A coordinator's part in the census. It is called from the heartbeat's thread."""

    def stall(self) -> Stall: ...

    def count_withdrawn(self, agent: str, turns: int) -> None: ...


class _Count(Struct):
    """Of one partition."""

    queues: dict[str, Queue]
    conversations: dict[str, int] = {}
    queued: dict[str, int] = {}
    withdrawn: dict[str, int] = {}
    dead_letters: int = 0


_decode_count = msgspec.json.Decoder(_Count).decode


def coordinators_load(queues: Mapping[str, Queue], stall: Stall) -> int:
    """A queue that waits for the model is left out: more coordinators would only let more of it wait in a slot."""
    interactive, background = queues[keys.TURNS], queues[keys.BACKGROUND_TURNS]
    suspects = queues[keys.suspects_stream(keys.TURNS)]
    running = interactive.running + background.running + suspects.running
    load = max(0, running - stall.interactive - stall.background)
    if not (stall.interactive or stall.held_models):
        load += interactive.queued + suspects.queued + (0 if stall.background else background.queued)
    return load


class Census:
    """Without an overseer, it counts only the given streams."""

    def __init__(self, namespace: Namespace, worker: str, streams: Sequence[str], overseer: Overseer | None) -> None:
        self._namespace, self._settings = namespace, namespace.settings
        self._worker, self._streams, self._overseer = worker, streams, overseer
        self._taken_at = time.monotonic()

    def is_recent(self) -> bool:
        return time.monotonic() - self._taken_at < self._settings.lease_seconds

    async def take(self) -> None:
        """A sum that lacks a partition would look like a fall in load, so then nothing is reported."""
        with contextlib.suppress(TurnfleetError):
            counts = await asyncio.gather(*map(self._count, range(len(self._namespace.partitions))))
            stall = await self._fleet_stall()
            self._taken_at = time.monotonic()
            expires = self._taken_at + self._settings.patience_seconds
            queues = {stream: _joined([count.queues[stream] for count in counts]) for stream in self._streams}
            self._report_queues(queues, stall, expires)
            if self._overseer:
                self._report_contents(counts, stall, expires)
                await self._report_memory(expires)

    async def _count(self, partition: int) -> _Count:
        shard = self._namespace.partitions[partition]
        count = _decode_count(await shard.run("census", int(bool(self._overseer)), *self._streams, timeout=0))
        if self._overseer:
            for agent, turns in count.withdrawn.items():
                self._overseer.count_withdrawn(agent, turns)
        return count

    async def _fleet_stall(self) -> Stall:
        if not self._overseer:
            return Stall()
        ours = self._worker, int(self._settings.lease_seconds * 1000), *self._overseer.stall()
        return Stall(*await self._namespace.shared.run("stalls", *ours, timeout=0))

    def _report_queues(self, queues: dict[str, Queue], stall: Stall, expires: float) -> None:
        pools: Counter[str] = Counter()
        for stream, queue in queues.items():
            metrics.BACKLOG.set(queue.queued, expires, stream)
            metrics.OLDEST_WAIT.set(queue.oldest_ms / 1000, expires, stream)
            metrics.RUNNING.set(queue.running, expires, stream)
            if stream.startswith(_CALLS):
                pools[stream.split(":")[1]] += queue.queued + queue.running
        for pool, load in pools.items():
            metrics.LOAD.set(load, expires, "tools", pool)
        if keys.TURNS in queues:
            metrics.LOAD.set(coordinators_load(queues, stall), expires, "coordinator", "")

    def _report_contents(self, counts: list[_Count], stall: Stall, expires: float) -> None:
        metrics.CONVERSATIONS.set_each(_summed(count.conversations for count in counts), expires)
        metrics.DEAD_LETTERS.set(sum(count.dead_letters for count in counts), expires)
        queued = _summed(count.queued for count in counts)
        for priority, stream, limit, throttled in (
            ("interactive", keys.TURNS, self._settings.max_queued, stall.interactive),
            ("background", keys.BACKGROUND_TURNS, self._settings.max_queued_background, stall.background),
        ):
            metrics.QUEUED_TURNS.set(queued[stream], expires, priority)
            metrics.QUEUE_LIMIT.set(limit, expires, priority)
            metrics.THROTTLED.set(throttled, expires, priority)

    async def _report_memory(self, expires: float) -> None:
        shards, primary = self._namespace.partitions, self._namespace.topology.primary
        prefixes = (keys.partition_prefix(self._settings.namespace, index, len(shards)) for index in range(len(shards)))
        by_server = {primary(key_slot(prefix.encode())): shard for prefix, shard in zip(prefixes, shards, strict=True)}
        for (host, port), shard in by_server.items():
            used, limit = await shard.run("memory_use", timeout=0)
            for gauge, value in ((metrics.REDIS_MEMORY, used), (metrics.REDIS_MEMORY_LIMIT, limit)):
                if value:
                    gauge.set(value, expires, f"{host}:{port}")


def _joined(parts: list[Queue]) -> Queue:
    queued, running, oldest_ms = zip(*parts, strict=True)
    return Queue(sum(queued), sum(running), max(oldest_ms))


def _summed(parts: Iterable[Mapping[str, int]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)
    return total
