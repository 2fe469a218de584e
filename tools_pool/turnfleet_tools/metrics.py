"""The tool worker's metrics. Labels come from the app's own tools, never from the model."""

from prometheus_client import Histogram

from turnfleet_broker.runtime.metrics import SECONDS

DURATION = Histogram("turnfleet_tool_duration_seconds", "How long calls ran.", ["tool", "outcome"], buckets=SECONDS)
QUEUE_WAIT = Histogram(
    "turnfleet_tool_queue_wait_seconds", "How long calls waited for a worker.", ["tool", "outcome"], buckets=SECONDS
)
