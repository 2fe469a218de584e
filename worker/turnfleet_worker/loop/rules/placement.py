"""During a deploy, coordinators differ. A turn goes to one that has its agent and its tools."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.loop.actions import Action, AwaitTools, Relocate
from turnfleet_worker.loop.observations import Placed
from turnfleet_worker.loop.slices import PerTurn, on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State

NO_COORDINATOR = "no_coordinator"


@dataclass(slots=True)
class Placement(PerTurn):
    placed: bool = False
    unserved_since: float = 0

    @on(Placed)
    def place(self, record: Placed, state: State) -> None:
        self.placed = True

    @on(records.Notice)
    def notice(self, record: records.Notice, state: State) -> None:
        if record.code == NO_COORDINATOR:
            self.unserved_since = state.time

    @on(records.StepStarted)
    def serve(self, record: records.StepStarted, state: State) -> None:
        self.unserved_since = 0


def relocate(state: State, agent: Agent) -> list[Action] | None:
    if agent.name != state.turn.agent:
        return [Relocate(reason=f"no coordinator has the agent {state.turn.agent!r}")]
    if state.step.attempt and not state.placement.placed and not state.prefix.names <= agent.tool_names:
        return [Relocate(tuple(state.prefix.names - agent.tool_names), reason="the turn began with other tools")]
    if agent.toolsets and not (state.step.attempt or state.placement.placed) and state.turn.asks_model:
        return [AwaitTools(reason=f"no tool worker has listed the tools of {agent.toolsets[0].name!r}")]
    return None
