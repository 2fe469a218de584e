"""What a turn may spend."""

from __future__ import annotations

from typing import TYPE_CHECKING

from turnfleet_worker.loop.actions import Action
from turnfleet_worker.loop.turn import end

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


def enforce(state: State, agent: Agent) -> list[Action] | None:
    if state.turn.steps >= agent.max_steps:
        return end(state, "limit_reached", "max_steps")
    return None
