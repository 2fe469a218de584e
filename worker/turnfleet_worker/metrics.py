"""The coordinator's metrics. Labels come from the app, never from a caller or the model."""

from prometheus_client import Counter, Gauge, Histogram

from turnfleet_broker import records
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
HOOK_FAILURES = Counter("turnfleet_hook_failures_total", "Hooks and policies that raised or hung.", ["agent", "hook"])
HELD = Gauge("turnfleet_model_held", "1 while turns wait for the model's key or billing to be fixed.", ["model"])

COMPACTIONS = Counter(
    "turnfleet_compactions_total",
    "Edits of the history, and summaries that failed.",
    ["agent", "stage", "trigger", "outcome"],
)
COMPACTED_TOKENS = Counter(
    "turnfleet_compaction_tokens_total", "Sizes of requests, before and after each edit.", ["agent", "stage", "when"]
)
SUMMARY_DURATION = Histogram(
    "turnfleet_summary_duration_seconds", "How long summaries took.", ["agent", "kind", "outcome"], buckets=SECONDS
)
WINDOW_FILL = Histogram(
    "turnfleet_window_fill_ratio",
    "The share of the window that each step used.",
    ["agent"],
    buckets=(0.05, 0.1, 0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 1),
)
BREAKER_TRIPS = Counter("turnfleet_compaction_breaker_trips_total", "Third failed summaries in a row.", ["agent"])


def count_record(agent: str, record: records.Record) -> None:
    if isinstance(record, records.Transition):
        TRANSITIONS.labels(agent, record.name).inc()
    elif isinstance(record, records.Edited):
        COMPACTIONS.labels(agent, record.stage, record.trigger or "content", "ok").inc()
        COMPACTED_TOKENS.labels(agent, record.stage, "before").inc(record.before)
        COMPACTED_TOKENS.labels(agent, record.stage, "after").inc(record.after)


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
