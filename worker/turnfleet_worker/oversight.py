"""A coordinator's part in monitoring that belongs to no turn: series that start at zero, and the census."""

from collections.abc import Collection
from typing import get_args

from turnfleet_broker.results import Outcome
from turnfleet_broker.runtime.census import Stall
from turnfleet_broker.transcript import INTERRUPTED
from turnfleet_worker import metrics
from turnfleet_worker.agent import Agent
from turnfleet_worker.effects.questions import QUESTIONS
from turnfleet_worker.loop.causes import CREDENTIALS, PASSING, Cause
from turnfleet_worker.model.governor import Governor
from turnfleet_worker.model.governor.metrics import WAIT
from turnfleet_worker.model.holds import Holds

_MODEL_FAULTS = (
    *PASSING,
    *CREDENTIALS,
    *(Cause.REJECTED, Cause.SIGNATURE, Cause.TOO_LONG, Cause.TOO_LARGE, Cause.FINAL, INTERRUPTED),
)
_TRANSITIONS = (
    *("retry", "fallback", "raise_max_tokens", "lower_max_tokens", "continuation", "cut_off_call", "pause_turn"),
    *("schema_retry", "correct_output", "drop_thinking", "set_aside", "too_long", "takeover", "handover", "held"),
    *("steer", "stop_hook"),
)
_TRIGGERS_BY_STAGE = {
    "snip": ("threshold", "too_long", "cold_cache", "keep_turns"),
    "microcompact": ("threshold", "too_long", "cold_cache"),
    "collapse": ("threshold", "too_long"),
    "autocompact": ("threshold", "too_long", "manual", "no_summary"),
    "clear": ("manual",),
    **dict.fromkeys(("budget", "hook", "set_aside"), ("content",)),
}
_SUMMARIES = (("collapse", "background"), *(("autocompact", each) for each in ("threshold", "too_long", "manual")))


def start_at_zero(agent: Agent) -> None:
    """`rate()` cannot see the event that makes a series."""
    name = agent.name
    metrics.of_agent(name)
    metrics.TURNS.labels(metrics.UNKNOWN, "failed")
    metrics.BREAKER_TRIPS.labels(name)
    for transition in _TRANSITIONS:
        metrics.TRANSITIONS.labels(name, transition)
    for hook in QUESTIONS:
        metrics.HOOK_FAILURES.labels(name, hook)

    metrics.calls(name, metrics.UNKNOWN, "not_run")
    for tool in agent.tools_by_name:
        metrics.SIBLING_ABORTS.labels(name, tool)
        for outcome in get_args(Outcome):
            metrics.calls(name, tool, outcome)

    for model in {*agent.models, agent.compaction.model, agent.options.batch_summary_model or agent.model}:
        metrics.of_model(name, model)
        metrics.HELD.labels(model)
        for priority in ("interactive", "background"):
            WAIT.labels(model, priority)
        for fault in _MODEL_FAULTS:
            metrics.MODEL_CALLS.labels(name, model, fault)

    for stage, triggers in _TRIGGERS_BY_STAGE.items():
        for when in ("before", "after"):
            metrics.COMPACTED_TOKENS.labels(name, stage, when)
        for trigger in triggers:
            metrics.COMPACTIONS.labels(name, stage, trigger, "ok")
    for stage, trigger in _SUMMARIES:
        metrics.COMPACTIONS.labels(name, stage, trigger, "failed")
    for kind in ("digest", "memory", "full"):
        metrics.SUMMARY_DURATION.labels(name, kind, "ok")


class Oversight:
    def __init__(self, governor: Governor, holds: Holds, agents: Collection[str]) -> None:
        self._governor, self._holds, self._agents = governor, holds, agents

    def stall(self) -> Stall:
        throttled = self._governor.throttled
        return Stall(throttled(background=False), throttled(background=True), self._holds.count)

    def count_withdrawn(self, agent: str, turns: int) -> None:
        metrics.TURNS.labels(agent if agent in self._agents else metrics.UNKNOWN, "cancelled").inc(turns)
