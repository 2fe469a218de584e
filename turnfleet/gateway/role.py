"""The gateway as a role of a process: it starts, answers probes and drains."""

import asyncio
import logging
import secrets
import time
from collections.abc import Iterable
from contextlib import AsyncExitStack

from msgspec.structs import asdict

from turnfleet.app import App
from turnfleet.gateway.access import Access, is_loopback
from turnfleet.gateway.front import Front
from turnfleet.gateway.keys import Keys
from turnfleet.gateway.parts import Parts
from turnfleet.gateway.server import Server, listen
from turnfleet.gateway.streams import Waits
from turnfleet.gateway.tokens import ReadTokens
from turnfleet_broker.client.client import Client
from turnfleet_broker.errors import ConfigError
from turnfleet_broker.runtime import metrics
from turnfleet_broker.runtime.secret import SharedSecret
from turnfleet_broker.settings import Settings

log = logging.getLogger("turnfleet")

CONCURRENCY = 20_000
DRAIN_SECONDS = 10
REDIS_SECONDS = 10
"""How long a request waits for a Redis that is away."""


class Gateway:
    """Holds its port from when it is made. `api_keys` is written as `TURNFLEET_API_KEYS` is."""

    def __init__(
        self,
        app: App,
        settings: Settings,
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        api_keys: str = "",
        origins: Iterable[str] = (),
        concurrency: int | None = None,
    ) -> None:
        self._settings, self._concurrency = settings, concurrency or CONCURRENCY
        given = asdict(settings)
        self._client = Client(given.pop("redis_url"), timeout=REDIS_SECONDS, **given)
        keys = Keys(api_keys, self._client)
        if keys.keyless and not is_loopback(host):
            raise ConfigError(f"without TURNFLEET_API_KEYS the gateway listens on loopback only, not on {host!r}")
        self._secret, self._waits = SharedSecret(settings), Waits()
        tokens = ReadTokens(keys, self._secret)
        parts = Parts(frozenset(app.agents), Access(keys, tokens, origins), tokens, self._waits)
        self._front = Front(parts, self._concurrency)
        self._drain_seconds = DRAIN_SECONDS if settings.drain_seconds is None else settings.drain_seconds
        self._server = Server(self._front, self._drain_seconds)
        self._listener = listen(host, port)
        self.host, self.port = self._listener.getsockname()[:2]
        self._name = secrets.token_hex(8)
        self.started = asyncio.Event()
        self._loop_seen_at = time.monotonic()

    @property
    def url(self) -> str:
        return f"http://[{self.host}]:{self.port}" if ":" in self.host else f"http://{self.host}:{self.port}"

    @property
    def live(self) -> bool:
        """The event loop turns. A restart would not bring Redis back."""
        return not self.started.is_set() or time.monotonic() - self._loop_seen_at < 3 * self._settings.lease_seconds

    @property
    def ready(self) -> bool:
        has_redis = time.monotonic() - self._secret.reached_redis_at < self._settings.lease_seconds
        return self.started.is_set() and not self._server.should_exit and has_redis

    def drain(self) -> None:
        """Streams and waits end at once, since their callers lose nothing by going on elsewhere."""
        log.info("draining", extra={"role": "gateway", "held": self._front.requests, "seconds": self._drain_seconds})
        self._server.should_exit = True
        self._waits.end_all()

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            stack.enter_context(self._listener)
            await stack.enter_async_context(self._client)
            await stack.enter_async_context(self._secret.kept())
            stack.callback(self._server.abort)
            stack.callback(asyncio.create_task(self._tick()).cancel)
            metrics.SLOTS.labels("gateway").set(self._concurrency)
            metrics.SLOTS_USED.labels("gateway").set_function(lambda: self._front.requests)
            log.info("listening", extra={"host": self.host, "port": self.port})
            log.info("started", extra={"role": "gateway", "worker": self._name, "slots": self._concurrency})
            self._loop_seen_at = time.monotonic()
            self.started.set()
            await self._server.serve([self._listener])

    async def _tick(self) -> None:
        while True:
            self._loop_seen_at = time.monotonic()
            self._server.drop_stalled()
            await asyncio.sleep(self._settings.heartbeat_seconds)
