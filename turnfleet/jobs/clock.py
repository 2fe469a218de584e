"""Sends a schedule's runs when they are due. Every replica tries, and Redis lets the first one through."""

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Iterator
from datetime import datetime

from turnfleet.jobs import metrics
from turnfleet.jobs.schedule import Schedule
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.relay.lead import keep_doing
from turnfleet_broker.relay.runs import Runs

log = logging.getLogger("turnfleet")

_MOST_COUNTED = 10_000


class Clock:
    def __init__(self, namespace: Namespace, schedule: Schedule) -> None:
        self._schedule, self._runs = schedule, Runs(namespace, schedule.name)
        self._longest_sleep = namespace.settings.lease_seconds
        self._fired, self._missed = (metrics.RUNS.labels(schedule.name, outcome) for outcome in ("fired", "missed"))

    async def run(self) -> None:
        await keep_doing(self._tick, f"schedule {self._schedule.name}", self._longest_sleep)

    async def _tick(self) -> None:
        schedule, (last, now) = self._schedule, await self._runs.look()
        upcoming = next(schedule.times(last), None)
        if not upcoming or upcoming.timestamp() > now:
            await asyncio.sleep(min(self._longest_sleep, upcoming.timestamp() - now if upcoming else now))
            return
        too_late = now - schedule.catch_up
        latest = deque(self._between(max(last, too_late), now), maxlen=1)
        until = latest[0].timestamp() if latest else too_late
        if await self._runs.note(until, schedule.entry(latest[0]) if latest else {}):
            self._fired.inc(len(latest))
            if missed := sum(1 for _ in itertools.islice(self._between(last, until), _MOST_COUNTED)) - len(latest):
                self._missed.inc(missed)
                log.warning("a schedule has missed runs", extra={"schedule": schedule.name, "missed": missed})

    def _between(self, after: float, until: float) -> Iterator[datetime]:
        return itertools.takewhile(lambda run: run.timestamp() <= until, self._schedule.times(after))
