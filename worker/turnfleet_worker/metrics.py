"""The coordinator's metrics. Labels come from the app, never from a caller or the model."""

from functools import cache
from typing import get_args

from prometheus_client import Counter, Gauge, Histogram

from turnfleet_broker.results import Status, Usage
from turnfleet_broker.runtime.metrics import SECONDS

UNKNOWN = "unknown"
"""Stands for an agent or a tool that the app does not have."""

TURNS = Counter("turnfleet_turns_total", "Turns that have ended.", ["agent", "status"])
TURN_DURATION = Histogram(
    "turnfleet_turn_duration_seconds", "From a turn's start to its result.", ["agent"], buckets=SECONDS
)
CANCEL_LATENCY = Histogram(
    "turnfleet_cancel_latency_seconds", "From a running turn's cancel to its result.", ["agent"], buckets=SECONDS
)
TRANSITIONS = Counter("turnfleet_transitions_total", "Retries, fallbacks and other recoveries.", ["agent", "name"])
HOOK_FAILURES = Counter("turnfleet_hook_failures_total", "Hooks and policies that raised or hung.", ["agent", "hook"])

CALLS = Counter("turnfleet_calls_total", "Calls that have ended, whoever ended them.", ["agent", "tool", "outcome"])
BATCH_SIZE = Histogram(
    "turnfleet_batch_size", "The calls of one reply.", ["agent"], buckets=(1, 2, 3, 5, 10, 20, 50, 100)
)
SIBLING_ABORTS = Counter(
    "turnfleet_sibling_aborts_total", "Calls given up because a call to this tool went wrong.", ["agent", "tool"]
)
TIME_SAVED = Counter(
    "turnfleet_mid_stream_saved_seconds_total", "Time saved by starting reads while their reply streamed.", ["agent"]
)

MODEL_CALLS = Counter("turnfleet_model_calls_total", "Model calls that have ended.", ["agent", "model", "outcome"])
MODEL_DURATION = Histogram(
    "turnfleet_model_duration_seconds", "How long model calls took.", ["agent", "model", "outcome"], buckets=SECONDS
)
FIRST_TOKEN = Histogram(
    "turnfleet_model_first_token_seconds", "From a request to its first content.", ["agent", "model"], buckets=SECONDS
)
TOKENS = Counter("turnfleet_tokens_total", "Tokens used, discarded attempts included.", ["agent", "model", "kind"])
COST = Counter("turnfleet_cost_usd_total", "What model calls cost, where the price is known.", ["agent", "model"])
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


# Finding a series by its labels costs more than counting, so those that every step needs are kept at hand.


class AgentSeries:
    def __init__(self, agent: str) -> None:
        self.turns = {status: TURNS.labels(agent, status) for status in get_args(Status)}
        self.turn_duration, self.cancel_latency = TURN_DURATION.labels(agent), CANCEL_LATENCY.labels(agent)
        self.batch_size, self.time_saved = BATCH_SIZE.labels(agent), TIME_SAVED.labels(agent)
        self.window_fill = WINDOW_FILL.labels(agent)


class ModelSeries:
    def __init__(self, agent: str, model: str) -> None:
        self._labels = agent, model
        self.first_token, self._cost = FIRST_TOKEN.labels(agent, model), COST.labels(agent, model)
        self._tokens = [TOKENS.labels(agent, model, kind) for kind in ("input", "output", "cache_read", "cache_write")]
        self._ok = self._of_outcome("ok")

    def count_call(self, outcome: str, seconds: float, usage: Usage, cost_usd: float | None) -> None:
        calls, duration = self._ok if outcome == "ok" else self._of_outcome(outcome)
        calls.inc()
        duration.observe(seconds)
        used = usage.input_tokens, usage.output_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens
        for series, tokens in zip(self._tokens, used, strict=True):
            if tokens:
                series.inc(tokens)
        if cost_usd:
            self._cost.inc(cost_usd)

    def _of_outcome(self, outcome: str) -> tuple[Counter, Histogram]:
        return MODEL_CALLS.labels(*self._labels, outcome), MODEL_DURATION.labels(*self._labels, outcome)


of_agent, of_model, calls = cache(AgentSeries), cache(ModelSeries), cache(CALLS.labels)
