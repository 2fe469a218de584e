"""The coordinator's metrics. Labels come from the app, never from a caller or the model."""

from prometheus_client import Counter, Gauge, Histogram

from turnfleet_broker.results import Usage
from turnfleet_broker.runtime.metrics import SECONDS

TURNS = Counter("turnfleet_turns_total", "Turns that have ended.", ["agent", "status"])
MODEL_DURATION = Histogram(
    "turnfleet_model_duration_seconds", "How long model calls took.", ["model", "outcome"], buckets=SECONDS
)
FIRST_TOKEN = Histogram(
    "turnfleet_model_first_token_seconds", "From a request to its first content.", ["model"], buckets=SECONDS
)
TOKENS = Counter("turnfleet_tokens_total", "Tokens used, discarded attempts included.", ["model", "kind"])
COST = Counter("turnfleet_cost_usd_total", "What model calls cost, where the price is known.", ["model"])
TRANSITIONS = Counter("turnfleet_transitions_total", "Retries, fallbacks and other recoveries.", ["agent", "name"])
HELD = Gauge("turnfleet_model_held", "1 while turns wait for the model's key or billing to be fixed.", ["model"])


def count_usage(model: str, usage: Usage, cost_usd: float | None) -> None:
    for kind, tokens in (
        ("input", usage.input_tokens),
        ("output", usage.output_tokens),
        ("cache_read", usage.cache_read_input_tokens),
        ("cache_write", usage.cache_creation_input_tokens),
    ):
        if tokens:
            TOKENS.labels(model, kind).inc(tokens)
    if cost_usd:
        COST.labels(model).inc(cost_usd)
