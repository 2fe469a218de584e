"""Model calls: how the last one ended, and what the next one is."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_broker.transcript import Block, read_blocks, text_of
from turnfleet_worker.loop.actions import Action, Log, Step
from turnfleet_worker.loop.causes import Cause
from turnfleet_worker.loop.observations import Streaming
from turnfleet_worker.loop.slices import PerTurn, on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


_ALWAYS_DISCARDED = frozenset({Cause.REFUSAL, Cause.SCHEMA, Cause.WINDOW})


@dataclass(slots=True)
class LastStep(PerTurn):
    attempt: str = ""
    open: bool = False
    streaming: bool = False
    stop_reason: str = ""
    """Of a reply that no rule has dealt with yet. `cause` is the same for an attempt that was abandoned."""
    cause: str = ""
    detail: str = ""
    retry_after: float = 0
    blocks: list[Block] = field(default_factory=list)
    text: str = ""
    continued: bool = False
    """The next reply goes on where `text` ends."""
    reason: str = "input"
    """Why there is to be a next step."""
    not_before: float = 0

    def owns(self, call: str) -> bool:
        """Whether the call belongs to the latest attempt, and that has not been discarded."""
        return call.startswith(f"{self.attempt}.") and not self.cause

    @on(records.StepStarted)
    def start(self, record: records.StepStarted, state: State) -> None:
        self.attempt, self.open, self.streaming = record.attempt, True, False
        self.stop_reason, self.cause, self.blocks = "", "", []

    @on(Streaming)
    def stream(self, record: Streaming, state: State) -> None:
        self.streaming = True

    @on(records.Replied)
    def keep(self, record: records.Replied, state: State) -> None:
        self.open = self.streaming = False
        self.stop_reason, self.blocks, self.reason = record.stop_reason, read_blocks(record.content), "tool_results"
        self.text = self.text * self.continued + text_of(self.blocks)
        self.continued = False

    @on(records.Commanded)
    def answer(self, record: records.Commanded, state: State) -> None:
        self.text = record.answer

    @on(records.StepAbandoned)
    def abandon(self, record: records.StepAbandoned, state: State) -> None:
        self.open = self.streaming = False
        self.cause, self.detail, self.retry_after = record.cause, record.detail, record.retry_after

    @on(records.Transition)
    def go_on(self, record: records.Transition, state: State) -> None:
        self.stop_reason = self.cause = ""
        self.reason, self.not_before = record.name, state.time + record.delay
        self.continued |= record.name in ("continuation", "pause_turn")


def abandon_orphan(state: State, agent: Agent) -> list[Action] | None:
    if state.step.open and not state.step.streaming:
        reason = "its coordinator was lost"
        return [Log(records.StepAbandoned(state.step.attempt, Cause.LOST, reason), reason=reason)]
    return None


def take_next(state: State, agent: Agent) -> list[Action]:
    step, length = state.step, state.length
    discard_on = _ALWAYS_DISCARDED | {Cause.MAX_TOKENS} if length.may_raise(agent) else _ALWAYS_DISCARDED
    return [
        Step(state.choice.model_for(agent), length.limit(agent), discard_on, reason=step.reason, at=step.not_before)
    ]
