"""Whether the last reply ends the turn."""

from __future__ import annotations

from typing import TYPE_CHECKING

from turnfleet_worker.loop.actions import Action
from turnfleet_worker.loop.rules.step import LOST
from turnfleet_worker.loop.turn import end

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


def after_reply(state: State, agent: Agent) -> list[Action] | None:
    step = state.step
    if step.failure and step.failure.cause != LOST:
        return end(state, "failed", step.failure.detail)
    if not step.stop_reason or state.calls.in_order:
        return None
    return end(state, "completed", step.stop_reason)
