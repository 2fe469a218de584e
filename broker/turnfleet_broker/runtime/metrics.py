"""The metrics that both roles have."""

from prometheus_client import Counter, Gauge, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)

BACKLOG = Gauge(
    "turnfleet_backlog",
    "Entries of a stream, waiting or running. Every process reports the same figure: take the max.",
    ["stream", "partition"],
)
TAKEOVERS = Counter("turnfleet_takeovers_total", "Work taken from a worker whose lease ran out.", ["stream"])
SLOTS = Gauge("turnfleet_slots", "How much work the process may hold.", ["role"])
SLOTS_USED = Gauge("turnfleet_slots_used", "How much work the process holds.", ["role"])
