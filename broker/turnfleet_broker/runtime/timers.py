"""Wakes parked conversations on time, and erases expired ones."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

from turnfleet_broker.namespace import Namespace


class Timers:
    """Every coordinator looks once per heartbeat, and sooner when it knows of a timer."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._due = [asyncio.Event() for _ in namespace.partitions]
        self._alarms: dict[int, tuple[float, asyncio.TimerHandle]] = {}

    def loops(self) -> list[Coroutine[Any, Any, None]]:
        return [self._serve(index) for index in range(len(self._due))]

    def expect(self, partition: int, seconds: float) -> None:
        at = time.monotonic() + seconds
        if alarm := self._alarms.get(partition):
            if alarm[0] <= at:
                return
            alarm[1].cancel()
        self._alarms[partition] = at, asyncio.get_running_loop().call_later(seconds + 0.002, self._ring, partition)

    def _ring(self, partition: int) -> None:
        del self._alarms[partition]
        self._due[partition].set()

    async def _serve(self, partition: int) -> None:
        heartbeat = self._namespace.settings.heartbeat_seconds
        while True:
            self._due[partition].clear()
            next_ms = await self._namespace.partitions[partition].run("timers")
            self.expect(partition, heartbeat if next_ms < 0 else min(heartbeat, next_ms / 1000))
            await self._due[partition].wait()
