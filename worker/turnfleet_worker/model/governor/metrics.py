"""The governor's metrics."""

from prometheus_client import Gauge, Histogram

from turnfleet_broker.runtime.metrics import SECONDS

HEADROOM = Gauge(
    "turnfleet_rate_limit_headroom",
    "The share of a model's rate limit that the fleet has left, from 0 to 1. It is 1 where no limit is known.",
    ["model", "limit"],
)
WAIT = Histogram(
    "turnfleet_rate_limit_wait_seconds",
    "How long steps were held back. Those that went straight through are not counted.",
    ["model", "priority"],
    buckets=SECONDS,
)
