"""A process's lease on relaying one stream. `lua/shared/relay.lua` has the other half."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from turnfleet_broker.connection.commands import Argument
from turnfleet_broker.connection.shard import Shard
from turnfleet_broker.settings import Settings

log = logging.getLogger("turnfleet")

_STANDBY_SECONDS = 0.25
_LET_GO_SECONDS = 0.25


class Lead:
    def __init__(self, settings: Settings, shard: Shard, script: str) -> None:
        self._settings, self._shard, self._script = settings, shard, script
        self._name = secrets.token_hex(8)

    async def take(self, *args: Argument, durable: bool = False) -> Any:
        """The script's answer. While another process is the relay, None, after a pause."""
        lease_ms = int(self._settings.lease_seconds * 1000)
        answer = await self._shard.run(self._script, self._name, lease_ms, *args, durable=durable)
        if answer is None:
            await asyncio.sleep(min(_STANDBY_SECONDS, self._settings.heartbeat_seconds))
        return answer

    async def let_go(self, *args: Argument) -> None:
        """So that the next relay need not wait for the lease to run out."""
        with suppress(Exception):
            async with asyncio.timeout(_LET_GO_SECONDS):
                await self._shard.run(self._script, self._name, 0, *args, timeout=0)


async def keep_doing(work: Callable[[], Awaitable[None]], what: str, pause: float) -> None:
    """Others write the keys that these loops use, and a mistake of theirs is no reason to restart the process."""
    while True:
        try:
            await work()
        except Exception:
            log.exception("a relay failed; trying again", extra={"relay": what})
            await asyncio.sleep(pause)
