"""Running scripts on the keys of one hash tag, through whatever befalls its server."""

import asyncio
import logging
import random
import time
from typing import Any

from redis import exceptions
from redis.crc import key_slot

from turnfleet_broker.connection.hints import Hints, Listener
from turnfleet_broker.connection.link import pack
from turnfleet_broker.connection.scripts import Scripts
from turnfleet_broker.connection.topology import Topology
from turnfleet_broker.errors import ConfigError, Unavailable

log = logging.getLogger("turnfleet")

Argument = str | bytes | float

_PASSING = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.AskError,
    exceptions.TryAgainError,
    exceptions.ClusterDownError,
    exceptions.OutOfMemoryError,
)
_PASSING_CODES = ("BUSY", "MISCONF", "NOREPLICAS", "UNBLOCKED")


class Shard:
    def __init__(self, prefix: str, topology: Topology, scripts: Scripts, hints: Hints, replicas: int) -> None:
        self._prefix = prefix.encode()
        self._slot = key_slot(self._prefix)
        self._topology, self._scripts, self._hints, self._replicas = topology, scripts, hints, replicas
        self._channels = f"{prefix}{topology.url.db}:"
        self._barrier = pack(b"HINCRBY", self._prefix + b"meta", b"barriers", 1)
        self._failing = False

    async def run(self, name: str, *args: Argument, durable: bool = False, timeout: float | None = None) -> Any:
        """Send a script until it is answered, or for `timeout` seconds. Every script is safe to send twice.

        The answer to a `durable` one holds after a failover too.
        """
        script, replicas = self._scripts[name], self._replicas if durable else 0
        command = pack(b"EVALSHA", script.sha, 1, self._prefix, *args)
        started, pause = time.monotonic(), 0.01
        while True:
            link = self._topology.link(self._topology.primary(self._slot), replicas)
            link.barrier = self._barrier
            try:
                answer = await link.call(command)
            except exceptions.NoScriptError:
                command = pack(b"EVAL", script.source, 1, self._prefix, *args)
            except exceptions.NoPermissionError as error:
                raise ConfigError(f"the Redis user lacks a permission: {error}") from None
            except exceptions.RedisError as error:
                if not isinstance(error, _PASSING) and not str(error).startswith(_PASSING_CODES):
                    raise
                if timeout is not None and time.monotonic() - started >= timeout:
                    raise Unavailable(f"Redis at {self._topology.url} is unavailable: {error}") from None
                if not self._failing:
                    self._failing = True
                    log.warning("Redis is unavailable; trying again", extra={"error": str(error)})
                await asyncio.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, 0.25)
                await self._topology.refresh()
            else:
                self._failing = False
                return answer

    def subscribe(self, channel: str, listener: Listener) -> None:
        self._hints.subscribe(self._slot, (self._channels + channel).encode(), listener)

    def unsubscribe(self, channel: str, listener: Listener) -> None:
        self._hints.unsubscribe((self._channels + channel).encode(), listener)
