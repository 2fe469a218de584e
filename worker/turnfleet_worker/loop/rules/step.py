"""Model calls."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_broker.transcript import Block, read_blocks, text_of
from turnfleet_worker.loop.actions import Action, Log, Step
from turnfleet_worker.loop.observations import Streaming
from turnfleet_worker.loop.slices import PerTurn, on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State

LOST = "lost"


@dataclass(slots=True)
class LastStep(PerTurn):
    attempt: str = ""
    open: bool = False
    streaming: bool = False
    stop_reason: str = ""
    """Empty unless the last attempt gave a reply."""
    failure: records.StepAbandoned | None = None
    blocks: list[Block] = field(default_factory=list)
    text: str = ""

    @on(records.StepStarted)
    def start(self, record: records.StepStarted, state: State) -> None:
        self.attempt, self.open, self.streaming = record.attempt, True, False
        self.stop_reason, self.failure, self.blocks = "", None, []

    @on(Streaming)
    def stream(self, record: Streaming, state: State) -> None:
        self.streaming = True

    @on(records.Replied)
    def keep(self, record: records.Replied, state: State) -> None:
        self.open = self.streaming = False
        self.stop_reason, self.blocks = record.stop_reason, read_blocks(record.content)
        self.text = text_of(self.blocks)

    @on(records.StepAbandoned)
    def abandon(self, record: records.StepAbandoned, state: State) -> None:
        self.open = self.streaming = False
        self.failure = record


def abandon_orphan(state: State, agent: Agent) -> list[Action] | None:
    if state.step.open and not state.step.streaming:
        reason = "its coordinator was lost"
        return [Log(records.StepAbandoned(state.step.attempt, LOST, reason), reason=reason)]
    return None


def take_next(state: State, agent: Agent) -> list[Action]:
    step = state.step
    reason = "takeover" if step.failure else "tool_results" if step.attempt else "input"
    return [Step(agent.model, reason=reason)]
