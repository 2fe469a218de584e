"""The metrics of `turnfleet jobs`. Their labels are names from the app."""

from prometheus_client import Counter, Histogram

from turnfleet_broker.runtime.metrics import SECONDS

ATTEMPTS = Counter("turnfleet_webhook_attempts_total", "Attempts to deliver a webhook.", ["webhook", "outcome"])
DURATION = Histogram("turnfleet_webhook_seconds", "How long an endpoint took to answer.", ["webhook"], buckets=SECONDS)
RUNS = Counter("turnfleet_schedule_runs_total", "Runs of a schedule, sent or missed.", ["schedule", "outcome"])
