"""Running scripts on the keys of one hash tag, through whatever befalls its server."""

import asyncio
import logging
import random
import time
from typing import Any

from redis import exceptions
from redis.crc import key_slot

from turnfleet_broker.connection.commands import Argument, Command, Joinable, pack
from turnfleet_broker.connection.hints import Hints, Listener
from turnfleet_broker.connection.link import within
from turnfleet_broker.connection.scripts import Script, Scripts
from turnfleet_broker.connection.topology import Topology
from turnfleet_broker.errors import ConfigError, Unavailable

log = logging.getLogger("turnfleet")

_PASSING = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.AskError,
    exceptions.TryAgainError,
    exceptions.ClusterDownError,
    exceptions.OutOfMemoryError,
)
# What redis-py has no class for; before version 6, that includes Cluster's errors.
_PASSING_CODES = (
    *("BUSY ", "MISCONF ", "NOREPLICAS ", "UNBLOCKED "),
    *("MOVED ", "ASK ", "TRYAGAIN ", "CLUSTERDOWN ", "MASTERDOWN "),
)
_DENIED_IN_SCRIPT = ("The user executing the script", "ACL failure in script")

# A script, since a plain write would be refused when memory is full.
_BARRIER = b"redis.call('DEL', KEYS[1]) return redis.call('HINCRBY', KEYS[1] .. 'meta', 'barriers', 1)"


def is_passing(error: Exception) -> bool:
    return isinstance(error, _PASSING) or str(error).startswith(_PASSING_CODES)


class Shard:
    def __init__(self, prefix: str, topology: Topology, scripts: Scripts, hints: Hints, replicas: int) -> None:
        self._prefix = prefix.encode()
        self._slot = key_slot(self._prefix)
        self._topology, self._scripts, self._hints, self._replicas = topology, scripts, hints, replicas
        self._channels = f"{prefix}{topology.url.db}:"
        self._barrier = pack(b"EVAL", _BARRIER, 1, self._prefix)
        self._failing = False

    async def run(self, name: str, *args: Argument, durable: bool = False, timeout: float | None = None) -> Any:
        """Send a script until it is answered, or for `timeout` seconds. Every script is safe to send twice.

        The answer to a `durable` one holds after a failover too.
        """
        script, replicas = self._scripts[name], self._replicas if durable else 0
        command = _command(script, (b"EVALSHA", script.sha, 1, self._prefix), args)
        started, pause = time.monotonic(), 0.01
        while True:
            link = self._topology.link(self._topology.primary(self._slot), replicas)
            link.barrier = self._barrier
            try:
                if link.stalled and timeout is not None:  # else the link's own deadline is near enough
                    left = started + timeout - time.monotonic()
                    answer = await within(max(left, self._topology.patience), link.call(command))
                else:
                    answer = await link.call(command)
            except exceptions.NoScriptError:
                command = _command(script, (b"EVAL", script.source, 1, self._prefix), args)
            except exceptions.RedisError as error:
                if isinstance(error, exceptions.NoPermissionError) or str(error).startswith(_DENIED_IN_SCRIPT):
                    raise ConfigError(f"the Redis user lacks a permission: {error}") from None
                if not is_passing(error):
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


def _command(script: Script, opening: tuple[Argument, ...], args: tuple[Argument, ...]) -> Command:
    return Joinable.of(opening, args) if script.joinable else pack(*opening, *args)
