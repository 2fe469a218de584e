"""A worker process of either kind: it takes work as slots allow, keeps the leases, and drains."""

import asyncio
import itertools
import logging
import secrets
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Coroutine, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

from turnfleet_broker.errors import ConfigError
from turnfleet_broker.keys import suspects_stream
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.runtime import metrics
from turnfleet_broker.runtime.census import Overseer
from turnfleet_broker.runtime.heartbeat import Heartbeat
from turnfleet_broker.runtime.lease import Lease, Source
from turnfleet_broker.runtime.slots import Slots
from turnfleet_broker.settings import Settings

log = logging.getLogger("turnfleet")

L = TypeVar("L", bound=Lease)

_LAST_WORDS_SECONDS = 5
"""How long work that has outlasted the drain time gets to give itself back."""
_UNWIND_SECONDS = 1
"""How long cancelled work gets to end. A tool may ignore its cancellation."""
_CLEAN_UP_SECONDS = 8
"""A chore may have child processes to stop."""


class Role(ABC, Generic[L]):
    kind: ClassVar[str]
    take_script: ClassVar[str]

    namespace: Namespace
    offers: list[str]
    streams: list[str]
    """Those that it takes work from."""
    reaped_streams: list[str]
    drain_seconds: float
    overseer: Overseer | None = None

    def __init__(self, settings: Settings, concurrency: int) -> None:
        if concurrency < 1:
            raise ConfigError(f"concurrency must be at least 1, not {concurrency}")
        self.settings, self.concurrency = settings, concurrency
        self.name = secrets.token_hex(8)
        self.started = asyncio.Event()
        self.leases: dict[L, asyncio.Task[None]] = {}
        self.takes: dict[Source, int] = {}
        """The numbers of the takes that are under way. They may have claimed work that we have yet to hear of."""
        self.draining = self.drained = False
        self.out_of_time = False
        """The drain time is over."""
        self._drain_wanted = asyncio.Event()
        self._by_name: dict[str, L] = {}
        self._early_stops: deque[str] = deque(maxlen=256)
        self._wanted: dict[tuple[int, str], asyncio.Event] = {}
        self._take_numbers = itertools.count(1)
        self._chores: list[asyncio.Task[None]] = []
        self._loop_seen_at = time.monotonic()
        self._heartbeat: Heartbeat | None = None

    @abstractmethod
    def lease(self, source: Source, token: str, claimed: list[Any], now: int) -> L: ...

    @abstractmethod
    async def work(self, lease: L) -> None: ...

    def take_arguments(self, source: Source) -> Sequence[str]:
        return ()

    def chores(self) -> list[Coroutine[Any, Any, None]]:
        """What must keep running for the process to count as alive."""
        return []

    def on_drain(self) -> None:
        """Called when the drain begins, and again when its time is over."""

    def drain(self) -> None:
        """Take no more work, and have `run` return once what is held has been finished or handed over."""
        self._drain_wanted.set()

    @property
    def stuck(self) -> bool:
        """The event loop has not turned, and no running tool's timeout excuses it."""
        now = time.monotonic()
        return now - self._loop_seen_at > 3 * self.settings.lease_seconds and all(
            lease.deadline < now for lease in list(self.leases)
        )

    @property
    def live(self) -> bool:
        if not self._heartbeat or self.draining:
            return True
        return self._heartbeat.alive and not self.stuck and not any(task.done() for task in self._chores)

    @property
    def ready(self) -> bool:
        if not self._heartbeat or self.draining or not self.live:
            return False
        return time.monotonic() - self._heartbeat.reached_redis_at < self.settings.lease_seconds

    async def run(self) -> None:
        self.namespace = await Namespace.open(self.settings)
        self.slots = Slots(self.concurrency, len(self.namespace.partitions))
        consumers: list[asyncio.Task[None]] = []
        try:
            await self.namespace.announce(self.offers)
            for index, shard in enumerate(self.namespace.partitions):
                for stream in self.streams:
                    wanted = self._wanted[index, stream] = asyncio.Event()
                    consumers.append(_chore(self._consume(Source(index, shard, stream), wanted)))
                shard.subscribe(f"to:{self.name}", partial(self._hear, index))
            self._chores = [*consumers, *map(_chore, [self._tick(), *self.chores()])]
            self._loop_seen_at = time.monotonic()
            self._heartbeat = Heartbeat(self)
            metrics.SLOTS.labels(self.kind).set(self.concurrency)
            metrics.SLOTS_USED.labels(self.kind).set_function(self.leases.__len__)
            for stream in self.reaped_streams:
                metrics.TAKEOVERS.labels(stream)
            log.info("started", extra={"role": self.kind, "worker": self.name, "slots": self.concurrency})
            self.started.set()
            await self._drain_wanted.wait()
            await self._drain(consumers)
            self.drained = True
        finally:
            self.draining = True
            for task in (tasks := [*self._chores, *self.leases.values()]):
                task.cancel()
            await _ended(tasks, _UNWIND_SECONDS)
            await _ended(self._chores, _CLEAN_UP_SECONDS)
            if self._heartbeat:
                await self._heartbeat.stop()
            await self.namespace.close()

    async def _drain(self, consumers: list[asyncio.Task[None]]) -> None:
        seconds = self.drain_seconds if self.settings.drain_seconds is None else self.settings.drain_seconds
        log.info("draining", extra={"role": self.kind, "held": len(self.leases), "seconds": seconds})
        self.draining, self.slots.open = True, False
        self.on_drain()
        for wanted in self._wanted.values():
            wanted.set()
        if not await self._finished(consumers, seconds):
            self.out_of_time = True
            self.on_drain()
            await self._finished(consumers, min(_LAST_WORDS_SECONDS, self.settings.lease_seconds))

    async def _finished(self, consumers: list[asyncio.Task[None]], seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                # A take that is under way may still bring work. But Redis being away is no reason to stay.
                await _ended(consumers, self.settings.lease_seconds)
                while self.leases:
                    await asyncio.wait(self.leases.values())
        except TimeoutError:
            return False
        return True

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(self.settings.heartbeat_seconds)
            self._loop_seen_at = time.monotonic()
            for wanted in self._wanted.values():
                wanted.set()

    async def _consume(self, source: Source, wanted: asyncio.Event) -> None:
        lease_ms = int(self.settings.lease_seconds * 1000)
        listed_as_idle, spoke_at = False, 0.0
        while True:
            await wanted.wait()
            wanted.clear()
            leaving, room = self.draining, self.slots.reserve(source)
            if not room:
                self.slots.wait(wanted)
                # Without room, say so only to pass on a hint, or to show that this consumer still exists.
                if not (listed_as_idle or leaving or spoke_at < self._loop_seen_at):
                    continue
            number, spoke_at = next(self._take_numbers), time.monotonic()
            self.takes[source] = number
            try:
                again_ms, claims, now = await source.shard.run(
                    self.take_script, source.stream, self.name, number, room, lease_ms, *self.take_arguments(source)
                )
            finally:
                del self.takes[source]
            for claimed in claims:
                self._begin(source, f"{self.name}.{number}", claimed, now)
            self.slots.free(source, room - len(claims))
            listed_as_idle = again_ms != 0
            if leaving:
                return
            if again_ms > 0:
                asyncio.get_running_loop().call_later(again_ms / 1000, wanted.set)
            elif again_ms == 0 and room:
                wanted.set()

    def _begin(self, source: Source, token: str, claimed: list[Any], now: int) -> None:
        try:
            lease = self.lease(source, token, claimed, now)
        except Exception:  # its lease will run out, as if we had died
            log.exception("work cannot be read", extra={"stream": source.stream, "entry": claimed[0].decode()})
            self.slots.free(source, 1)
            return
        self._by_name[lease.call or lease.key] = lease
        self.leases[lease] = asyncio.create_task(self._hold(lease))
        if lease.call and lease.call in self._early_stops:
            self._early_stops.remove(lease.call)
            lease.hear(b"")

    async def _hold(self, lease: L) -> None:
        try:
            await self.work(lease)
        except Exception:  # its lease will run out, as if we had died
            log.exception("work failed", extra={"conversation": lease.key, "turn": lease.turn, "call": lease.call})
        finally:
            del self.leases[lease]
            if self._by_name.get(name := lease.call or lease.key) is lease:
                del self._by_name[name]
            self.slots.free(lease.source, 1)

    def _hear(self, partition: int, hint: bytes) -> None:
        """`w<stream>`: there is work. `s<call>`: stop it. A frame: news of a conversation."""
        kind = hint[:1]
        if kind == b"[":
            if lease := self._by_name.get(hint[2 : hint.find(b'"', 2)].decode(errors="replace")):
                lease.hear(hint)
            return
        name = hint[1:].decode(errors="replace")
        if kind == b"w" and (wanted := self._wanted.get((partition, name))):
            wanted.set()
        elif kind == b"s" and (lease := self._by_name.get(name)):
            lease.hear(hint)
        elif kind == b"s":  # it may have overtaken the answer to our take
            self._early_stops.append(name)
        else:
            for stream in self.streams:
                self._wanted[partition, stream].set()


def with_suspects(*streams: str) -> list[str]:
    return [each for stream in streams for each in (stream, suspects_stream(stream))]


async def _ended(tasks: list[asyncio.Task[None]], seconds: float) -> None:
    if tasks:
        await asyncio.wait(tasks, timeout=seconds)


def _chore(coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    def report(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            log.error("a consumer has died; the process is no longer live", exc_info=error)

    task = asyncio.create_task(coroutine)
    task.add_done_callback(report)
    return task
