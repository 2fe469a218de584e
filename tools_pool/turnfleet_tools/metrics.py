"""The tool worker's metrics. Labels come from the app's own tools, never from the model."""

from collections.abc import Iterable
from functools import cache

from prometheus_client import Histogram

from turnfleet_broker.results import Outcome
from turnfleet_broker.runtime.metrics import SECONDS

DURATION = Histogram("turnfleet_tool_duration_seconds", "How long calls ran.", ["tool", "outcome"], buckets=SECONDS)
QUEUE_WAIT = Histogram(
    "turnfleet_tool_queue_wait_seconds", "How long calls waited for a worker.", ["tool", "outcome"], buckets=SECONDS
)
STOP_LATENCY = Histogram(
    "turnfleet_tool_stop_seconds", "How long tools went on after they were told to stop.", ["pool"], buckets=SECONDS
)


@cache
def _series(tool: str, outcome: Outcome) -> tuple[Histogram, Histogram]:
    return DURATION.labels(tool, outcome), QUEUE_WAIT.labels(tool, outcome)


def start_at_zero(pools: Iterable[str], own_tools: Iterable[str]) -> None:
    """A histogram is many series, so not for each outcome, nor for the hundreds of tools that a toolset may have."""
    for pool in pools:
        STOP_LATENCY.labels(pool)
    for tool in own_tools:
        _series(tool, "ok")


def count_run(tool: str, outcome: Outcome, ran: float, waited: float) -> None:
    duration, queue_wait = _series(tool, outcome)
    duration.observe(ran)
    queue_wait.observe(max(0, waited))
