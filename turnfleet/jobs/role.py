"""The `jobs` role: an app's schedules and webhooks."""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import Coroutine, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from turnfleet.jobs.clock import Clock
from turnfleet.jobs.courier import Courier, open_session
from turnfleet.jobs.schedule import Schedule
from turnfleet.jobs.webhook import Webhook
from turnfleet_broker.connection.pool import plain_pool
from turnfleet_broker.errors import ConfigError
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.relay.deliveries import Deliveries
from turnfleet_broker.relay.lead import keep_doing
from turnfleet_broker.relay.outbox import subscribe
from turnfleet_broker.runtime import registry
from turnfleet_broker.runtime.metrics import REDIS_UP
from turnfleet_broker.settings import Settings

if TYPE_CHECKING:
    from turnfleet.jobs.dispatch import Dispatch

log = logging.getLogger("turnfleet")

DEFAULT_CONCURRENCY = 50
_DRAIN_SECONDS = 20


class Jobs:
    kind: ClassVar[str] = "jobs"

    def __init__(
        self,
        schedules: Sequence[Schedule],
        webhooks: Sequence[Webhook],
        settings: Settings,
        concurrency: int | None = None,
        redis_url: str | None = None,
    ) -> None:
        """`concurrency` is for each webhook. `redis_url` is for arq's queue, if that is not on the fleet's Redis."""
        for webhook in webhooks:
            webhook.signing_keys()
        self.settings, self.concurrency = settings, concurrency or DEFAULT_CONCURRENCY
        self.name = secrets.token_hex(8)
        self.started = asyncio.Event()
        self._schedules, self._webhooks, self._redis_url = schedules, webhooks, redis_url or settings.redis_url
        self._dispatch: Dispatch | None = None
        self.draining = False
        self._drain_wanted = asyncio.Event()
        self._chores: list[asyncio.Task[None]] = []
        self._loop_seen_at = self._reached_redis_at = 0.0

    @property
    def live(self) -> bool:
        if not self.started.is_set() or self.draining:
            return True
        stuck = time.monotonic() - self._loop_seen_at > 3 * self.settings.lease_seconds
        return not stuck and not any(task.done() for task in self._chores)

    @property
    def ready(self) -> bool:
        if not self.started.is_set() or self.draining or not self.live:
            return False
        return self._reaches_redis() and (not self._dispatch or self._dispatch.connected)

    def drain(self) -> None:
        self.draining = True
        self._drain_wanted.set()

    async def run(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            namespace = await Namespace.open(self.settings)
            stack.push_async_callback(namespace.close)
            if self._webhooks:
                self._dispatch = await self._open_dispatch(namespace, stack)
            await self._beat(namespace)
            stack.push_async_callback(registry.leave, namespace, self.name)
            stack.push_async_callback(self._stop)
            self._chores = [*map(asyncio.create_task, self._loops(namespace))]
            self._loop_seen_at = time.monotonic()
            REDIS_UP.labels(self.kind).set_function(self._reaches_redis)
            log.info("started", extra={"role": self.kind, "worker": self.name, "slots": self.concurrency})
            self.started.set()
            await self._drain_wanted.wait()
            await self._drain()

    def _reaches_redis(self) -> bool:
        return time.monotonic() - self._reached_redis_at < self.settings.lease_seconds

    async def _open_dispatch(self, namespace: Namespace, stack: contextlib.AsyncExitStack) -> "Dispatch":
        require_arq()
        from turnfleet.jobs.dispatch import Dispatch

        try:
            async with plain_pool(self._redis_url):
                pass
        except ConfigError as error:
            raise ConfigError(f"arq's queue needs a Redis of its own (TURNFLEET_JOBS_REDIS_URL): {error}") from None
        session = await stack.enter_async_context(open_session())
        partitions = [Deliveries(namespace, index) for index in range(len(namespace.partitions))]
        couriers = [Courier(webhook, session, partitions) for webhook in self._webhooks]
        return Dispatch(self.settings, self._redis_url, couriers, partitions, self.concurrency)

    def _loops(self, namespace: Namespace) -> list[Coroutine[Any, Any, None]]:
        heartbeat = self.settings.heartbeat_seconds

        async def beat() -> None:
            await asyncio.sleep(heartbeat)
            await self._beat(namespace)

        async def tick() -> None:
            await asyncio.sleep(heartbeat)
            self._loop_seen_at = time.monotonic()

        loops = [keep_doing(beat, "heartbeat", 0), keep_doing(tick, "liveness", 0)]
        loops += (Clock(namespace, schedule).run() for schedule in self._schedules)
        return [*loops, self._dispatch.run()] if self._dispatch else loops

    async def _beat(self, namespace: Namespace) -> None:
        await subscribe(namespace, {kind for webhook in self._webhooks for kind in webhook.events})
        await registry.report(namespace, self, self._dispatch.busy if self._dispatch else 0)
        self._reached_redis_at = time.monotonic()

    async def _drain(self) -> None:
        seconds = _DRAIN_SECONDS if self.settings.drain_seconds is None else self.settings.drain_seconds
        log.info("draining", extra={"role": self.kind, "seconds": seconds})
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                if self._dispatch:
                    await self._dispatch.drain()

    async def _stop(self) -> None:
        for task in self._chores:
            task.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)


def require_arq() -> None:
    try:
        import arq  # type: ignore[import-not-found, unused-ignore]  # noqa: F401
    except ImportError:
        raise ConfigError("turnfleet jobs needs arq: pip install 'turnfleet[jobs]'") from None
