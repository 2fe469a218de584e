"""Whether the last reply ends the turn, and whether it is the answer that the agent asks for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from turnfleet_broker import records
from turnfleet_worker.loop.actions import Action, CheckOutput
from turnfleet_worker.loop.observations import OutputChecked
from turnfleet_worker.loop.rules import limits
from turnfleet_worker.loop.slices import PerTurn, on
from turnfleet_worker.loop.turn import end, go_on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


_MAX_CORRECTIONS = 2
_FINISHED = ("end_turn", "stop_sequence", "tool_use")


@dataclass(slots=True)
class Ending(PerTurn):
    checked: bool = False
    output: Any = None
    problem: str = ""
    corrections: int = 0

    @on(OutputChecked)
    def check(self, record: OutputChecked, state: State) -> None:
        self.checked, self.output, self.problem = True, record.value, record.problem

    @on(records.Transition)
    def correct(self, record: records.Transition, state: State) -> None:
        self.checked = False
        self.corrections += record.name == "correct_output"


def after_reply(state: State, agent: Agent) -> list[Action] | None:
    step, ending = state.step, state.ending
    if not step.stop_reason:
        return None
    if step.stop_reason not in _FINISHED:
        return end(state, "failed", f"the model stopped for a reason that is not known: {step.stop_reason!r:.100}")
    if state.calls.in_order:
        return None
    if agent.answer and not ending.checked:
        return [CheckOutput(step.text, reason="the agent has an output type")]
    if not ending.problem:
        return end(state, "completed", step.stop_reason, ending.output)
    if ending.corrections >= _MAX_CORRECTIONS:
        return end(state, "failed", f"the answer does not match the output schema: {ending.problem}")
    if reached := limits.enforce(state, agent):  # else the note would be left for the next turn
        return reached
    note = f"[Your answer does not match the required schema: {ending.problem}\nGive it again, as JSON alone.]"
    return go_on(records.Transition("correct_output"), "The answer does not match its schema; asking again.", note)
