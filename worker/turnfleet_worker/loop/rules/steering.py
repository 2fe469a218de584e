"""Inputs that asked to join the running turn. One that does not get to is a turn of its own later."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.loop.actions import Action, Join
from turnfleet_worker.loop.rules import hooks, limits
from turnfleet_worker.loop.slices import PerTurn, on
from turnfleet_worker.loop.turn import go_on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


@dataclass(slots=True)
class Steering(PerTurn):
    waiting: list[str] = field(default_factory=list)

    @on(records.Queued)
    def queue(self, record: records.Queued, state: State) -> None:
        if record.steers and record.agent == state.turn.agent:
            self.waiting.append(record.turn)

    @on(records.TurnJoined, records.TurnEnded)
    def leave(self, record: records.TurnJoined | records.TurnEnded, state: State) -> None:
        self.waiting = [turn for turn in self.waiting if turn != record.turn]


def join(state: State, agent: Agent) -> list[Action] | None:
    if not state.steering.waiting or state.history.on_server or limits.enforce(state, agent):
        return None
    if hooks.stop_is_due(state, agent):  # it may be running, and its answer would be taken for the next reply's
        return None
    joins = [Join(turn, reason="it asked to steer") for turn in state.steering.waiting]
    return [*joins, *go_on(records.Transition("steer", max(0, state.step.not_before - state.time)))]
