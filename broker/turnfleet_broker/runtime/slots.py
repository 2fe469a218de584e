"""How much more work a process may take, and of which kind."""

import asyncio
import time
from collections import deque

from turnfleet_broker.runtime.lease import Source

_MOST_AT_ONCE = 128
_BACKGROUND_SHARE = 0.75
_BACKGROUND_AT_ONCE = 8
_CALM_SECONDS = 0.01
_LATE_SECONDS = 0.002


class Slots:
    def __init__(self, total: int, partitions: int) -> None:
        self.total = total
        self.open = True
        # A take that hangs on one partition must leave slots for the others.
        self._most = min(_MOST_AT_ONCE, max(1, total // partitions))
        self._used = self._suspects = 0
        self._waiting: deque[asyncio.Event] = deque()
        self._calm = True

    def reserve(self, source: Source) -> int:
        room = self.total - self._used if self.open else 0
        if source.suspect:  # one at a time, so that a death points at it
            room = min(room, 1 - self._suspects)
            self._suspects += room
        elif source.background:  # an interactive turn should find a slot free
            room = min(room, max(1, int(self.total * _BACKGROUND_SHARE)) - self._used, _BACKGROUND_AT_ONCE * self._calm)
            if room > 0:
                self._await_calm()
        room = max(0, min(room, self._most))
        self._used += room
        return room

    def free(self, source: Source, count: int) -> None:
        if count:
            self._used -= count
            self._suspects -= count * source.suspect
            self.wake()

    def wait(self, event: asyncio.Event) -> None:
        """Set the event when a slot is freed. Those who have waited longest are woken first."""
        if event not in self._waiting:
            self._waiting.append(event)

    def wake(self) -> None:
        while self._waiting:
            self._waiting.popleft().set()

    def _await_calm(self) -> None:
        """An interactive turn should find the event loop free too. A timer that fires on time shows that it is."""
        self._calm = False
        asyncio.get_running_loop().call_later(_CALM_SECONDS, self._check_calm, time.monotonic() + _CALM_SECONDS)

    def _check_calm(self, due: float) -> None:
        if time.monotonic() - due > _LATE_SECONDS:
            self._await_calm()
        else:
            self._calm = True
            self.wake()
