"""The metrics that every role has, and those of the whole fleet."""

import time
from collections.abc import Iterator, Mapping

from prometheus_client import REGISTRY, Counter, Gauge, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

disable_created_metrics()  # type: ignore[no-untyped-call]

SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)


class FleetGauge(Collector):
    """A figure read from Redis, which many processes report alike.

    Queries take its `max`. So a reading expires, or a process that has been cut off would keep an old peak alive.
    """

    def __init__(self, name: str, documentation: str, *labels: str) -> None:
        self._name, self._labels = name, labels
        self._documentation = f"{documentation} Fleet-wide: take the max over processes."
        self._readings: dict[tuple[str, ...], tuple[float, float]] = {}
        REGISTRY.register(self)

    def set(self, value: float, expires: float, *labels: str) -> None:
        self._readings[labels] = value, expires

    def set_each(self, by_label: Mapping[str, float], expires: float) -> None:
        for label, value in by_label.items():
            self.set(value, expires, label)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family, now = GaugeMetricFamily(self._name, self._documentation, labels=self._labels), time.monotonic()
        for labels, (value, expires) in self._readings.copy().items():
            if now < expires:
                family.add_metric(labels, value)
        yield family


TAKEOVERS = Counter("turnfleet_takeovers_total", "Work taken from a worker whose lease ran out.", ["stream"])
SLOTS = Gauge("turnfleet_slots", "How much work the process may hold.", ["role"])
SLOTS_USED = Gauge("turnfleet_slots_used", "How much work the process holds.", ["role"])
REDIS_UP = Gauge("turnfleet_redis_up", "1 if the process has reached every partition within a lease.", ["role"])

LOAD = FleetGauge("turnfleet_load", "The slots that could be put to use: what to scale on.", "role", "pool")
BACKLOG = FleetGauge("turnfleet_backlog", "Work that waits for a slot.", "stream")
RUNNING = FleetGauge("turnfleet_running", "Work that has a slot.", "stream")
OLDEST_WAIT = FleetGauge("turnfleet_oldest_wait_seconds", "How long the oldest of the backlog has waited.", "stream")
THROTTLED = FleetGauge("turnfleet_throttled_steps", "Steps that wait for the rate limit.", "priority")
QUEUED_TURNS = FleetGauge("turnfleet_queued_turns", "Turns that count against max_queued.", "priority")
QUEUE_LIMIT = FleetGauge("turnfleet_queued_turns_limit", "How many turns may be queued.", "priority")
CONVERSATIONS = FleetGauge("turnfleet_conversations", "Stored conversations, without sub-agents.", "state")
DEAD_LETTERS = FleetGauge("turnfleet_dead_letters", "Entries that could not be handled.")
REDIS_MEMORY = FleetGauge("turnfleet_redis_memory_bytes", "The memory that a primary uses.", "server")
REDIS_MEMORY_LIMIT = FleetGauge(
    "turnfleet_redis_memory_limit_bytes", "Where a primary refuses sends, or else its machine's memory.", "server"
)
