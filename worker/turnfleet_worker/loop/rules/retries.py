"""Trying a step again as it is."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.loop.actions import Action
from turnfleet_worker.loop.causes import PASSING, Cause
from turnfleet_worker.loop.slices import PerTurn, on
from turnfleet_worker.loop.turn import end, go_on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


_MAX_DOUBLINGS = 6
_MAX_SCHEMA_RETRIES = 2
_RESUMED: dict[str, str] = {Cause.LOST: "takeover", Cause.DEFERRED: "handover", Cause.HELD: "held"}


@dataclass(slots=True)
class Retries(PerTurn):
    in_a_row: int = 0
    for_schema: int = 0

    @on(records.Transition)
    def count(self, record: records.Transition, state: State) -> None:
        self.in_a_row = 0 if record.model else self.in_a_row + (record.name == "retry")
        self.for_schema += record.name == "schema_retry"

    @on(records.Replied)
    def succeed(self, record: records.Replied, state: State) -> None:
        self.in_a_row = self.for_schema = 0


def retry(state: State, agent: Agent) -> list[Action] | None:
    step, retries, options = state.step, state.retries, agent.options
    if not step.cause:
        return None
    if name := _RESUMED.get(step.cause):  # not the model's fault; poison is the broker's to count
        return go_on(records.Transition(name))
    if step.cause == Cause.SCHEMA and retries.for_schema < _MAX_SCHEMA_RETRIES:
        return go_on(records.Transition("schema_retry"), "The reply did not match its schema; asking again.")
    if step.cause not in PASSING or retries.in_a_row >= options.max_retries:
        return None
    chance = zlib.crc32(step.attempt.encode()) / 2**32  # the attempt's id is random, and is in the log
    backoff = options.retry_delay * 2 ** min(retries.in_a_row, _MAX_DOUBLINGS)
    delay = round(max(step.retry_after, backoff / 2) + chance * backoff / 2, 3)
    message = f"Trying again in {delay:.1f} s ({retries.in_a_row + 1} of {options.max_retries}): {step.detail}"
    return go_on(records.Transition("retry", delay), message)


def give_up(state: State, agent: Agent) -> list[Action] | None:
    """No rule before this one could recover."""
    return end(state, "failed", state.step.detail) if state.step.cause else None
