"""Replies that stop before they are done."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.loop.actions import Action
from turnfleet_worker.loop.causes import Cause
from turnfleet_worker.loop.rules import limits
from turnfleet_worker.loop.slices import PerTurn, on
from turnfleet_worker.loop.turn import end, go_on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


DEFAULT_MAX_TOKENS = 16_000
RAISED_MAX_TOKENS = 64_000
_MAX_CONTINUATIONS = 3
_MAX_PAUSES = 20
_MODEL_MAXIMUM = re.compile(r"max_tokens: \d+ > (\d+)")
_CONTINUE = (
    "[Your reply was cut off by the output limit. Go on from exactly where it stopped, even in the middle of a word. "
    "Do not apologise, and do not repeat or recap anything.]"
)


@dataclass(slots=True)
class Length(PerTurn):
    raised: bool = False
    maximum: int = RAISED_MAX_TOKENS
    """Or the model's own, once it has named a lower one."""
    continuations: int = 0
    pauses: int = 0

    def limit(self, agent: Agent) -> int:
        return agent.max_tokens or min(self.maximum, RAISED_MAX_TOKENS if self.raised else DEFAULT_MAX_TOKENS)

    def may_raise(self, agent: Agent) -> bool:
        return not agent.max_tokens and self.limit(agent) < self.maximum

    @on(records.Transition)
    def count(self, record: records.Transition, state: State) -> None:
        self.raised |= record.name == "raise_max_tokens"
        self.continuations += record.name in ("continuation", "cut_off_call")
        self.pauses += record.name == "pause_turn"
        if record.name == "lower_max_tokens":
            self.maximum = record.tokens

    @on(records.Replied)
    def finish(self, record: records.Replied, state: State) -> None:
        if record.stop_reason in ("end_turn", "tool_use"):
            self.continuations = self.pauses = 0


def extend(state: State, agent: Agent) -> list[Action] | None:
    step, length = state.step, state.length
    if step.cause == Cause.MAX_TOKENS:
        return go_on(records.Transition("raise_max_tokens"), "The reply needs more room; starting it again.")
    if step.cause == Cause.REJECTED and (named := _MODEL_MAXIMUM.search(step.detail)):
        if agent.max_tokens or not 0 < int(named[1]) < length.limit(agent):
            return end(state, "failed", step.detail)
        return go_on(records.Transition("lower_max_tokens", tokens=int(named[1])))
    if step.stop_reason == "max_tokens":
        if length.continuations >= _MAX_CONTINUATIONS:
            return end(state, "limit_reached", "max_tokens")
        if state.calls.in_order:  # their results tell the model why they did not run
            return go_on(records.Transition("cut_off_call"))
        # Limits first, or the note would be left for the next turn.
        return limits.enforce(state, agent) or go_on(records.Transition("continuation"), note=_CONTINUE)
    if step.stop_reason in ("pause_turn", "compaction"):
        if length.pauses >= _MAX_PAUSES:
            return end(state, "limit_reached", step.stop_reason)
        return go_on(records.Transition("pause_turn"))
    return None
