"""How much more work a process may take, and of which kind."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from turnfleet_broker.runtime.lease import Source

_MOST_AT_ONCE = 128
_BACKGROUND_SHARE = 0.75

_LEAST_WINDOW = 8
_TICK_SECONDS = 0.01
_LATE_SECONDS = 0.003
_BACK_OFF = 0.8


class Slots:
    def __init__(self, total: int, partitions: int) -> None:
        self.total = total
        self.open = True
        # A take that hangs on one partition must leave slots for the others.
        self._most = min(_MOST_AT_ONCE, max(1, total // partitions))
        self._used = self._suspects = 0
        self._background = BackgroundWindow(self.wake)
        self._waiting: deque[asyncio.Event] = deque()

    def reserve(self, source: Source) -> int:
        room = min(self.total - self._used, self._most) if self.open else 0
        if source.suspect:  # one at a time, so that a death points at it
            room = min(room, 1 - self._suspects)
            self._suspects += room
        elif source.background:  # an interactive turn should find a slot free
            room = self._background.reserve(min(room, max(1, int(self.total * _BACKGROUND_SHARE)) - self._used))
        self._used += room
        return room

    def free(self, source: Source, count: int) -> None:
        if count:
            self._used -= count
            self._suspects -= count * source.suspect
            self._background.used -= count * source.background
            self.wake()

    def wait(self, event: asyncio.Event) -> None:
        """Set the event when a slot is freed. Those who have waited longest are woken first."""
        if event not in self._waiting:
            self._waiting.append(event)

    def wake(self) -> None:
        while self._waiting:
            self._waiting.popleft().set()


class BackgroundWindow:
    """How many background turns the event loop has time for, found as TCP finds its window.

    It grows by one for each tick that comes on time, and shrinks by more the later a tick is.
    """

    def __init__(self, on_growth: Callable[[], None]) -> None:
        self.size, self.used = _LEAST_WINDOW, 0
        self._on_growth = on_growth
        self._ticking = False

    def reserve(self, most: int) -> int:
        room = max(0, min(most, self.size - self.used))
        self.used += room
        if room and not self._ticking:
            self._schedule()
        return room

    def adjust(self, lateness: float) -> None:
        if lateness > _LATE_SECONDS:
            self.size = max(_LEAST_WINDOW, int(self.size * _BACK_OFF ** (lateness / _LATE_SECONDS)))
        elif self.used >= self.size:
            self.size += 1
            self._on_growth()

    def _schedule(self) -> None:
        self._ticking = True
        asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick, time.monotonic() + _TICK_SECONDS)

    def _tick(self, due: float) -> None:
        if self.used:
            self.adjust(time.monotonic() - due)
            self._schedule()
        else:
            self.size, self._ticking = _LEAST_WINDOW, False
