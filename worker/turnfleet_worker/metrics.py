"""The coordinator's metrics. Labels come from the app, never from a caller or the model."""

from prometheus_client import Counter, Histogram

from turnfleet_broker.runtime.metrics import SECONDS

TURNS = Counter("turnfleet_turns_total", "Turns that have ended.", ["agent", "status"])
MODEL_DURATION = Histogram(
    "turnfleet_model_duration_seconds", "How long model calls took.", ["model", "outcome"], buckets=SECONDS
)
FIRST_TOKEN = Histogram(
    "turnfleet_model_first_token_seconds", "From a request to its first content.", ["model"], buckets=SECONDS
)
TOKENS = Counter("turnfleet_tokens_total", "Tokens used, discarded attempts included.", ["model", "kind"])
