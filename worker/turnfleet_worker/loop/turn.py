"""The running turn, and what its result will say."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from turnfleet_broker import records
from turnfleet_broker.results import Result, Status, Usage
from turnfleet_worker.loop.actions import Action, End, Log
from turnfleet_worker.loop.slices import PerTurn, on

if TYPE_CHECKING:
    from turnfleet_worker.loop.state import State

_NO_USAGE = Usage()


@dataclass(slots=True)
class Turn(PerTurn):
    id: str = ""
    """Empty between turns."""
    agent: str = ""
    background: bool = False
    number: int = 0
    started_at: float = 0
    steps: int = 0
    usage: Usage = _NO_USAGE
    cost_usd: float | None = 0.0
    last_notice: str = ""
    """What listeners have been told since the last step began."""

    @on(records.TurnStarted)
    def start(self, record: records.TurnStarted, state: State) -> None:
        self.id, self.agent, self.background = record.turn, record.agent, record.priority == "background"
        self.number, self.started_at = state.number, state.time

    @on(records.Replied, records.StepAbandoned)
    def spend(self, record: records.Replied | records.StepAbandoned, state: State) -> None:
        self.steps += isinstance(record, records.Replied)
        self.usage += record.usage
        self.cost_usd = None if self.cost_usd is None or record.cost_usd is None else self.cost_usd + record.cost_usd

    @on(records.Notice, records.StepStarted)
    def notice(self, record: object, state: State) -> None:
        self.last_notice = record.code if isinstance(record, records.Notice) else ""

    @on(records.TurnEnded)
    def close(self, record: records.TurnEnded, state: State) -> None:
        if record.turn == self.id:  # else a queued turn was withdrawn
            self.id = ""


def end(state: State, status: Status, reason: str, output: Any = None) -> list[Action]:
    turn = state.turn
    result = Result(
        status,
        reason,
        state.step.text,
        output,
        turn.usage,
        turn.cost_usd,
        turn.steps,
        unknown_calls=tuple(state.unknown.of_turn.values()),
    )
    return [End(result, reason=reason)]


def go_on(transition: records.Transition, message: str = "", note: str = "") -> list[Action]:
    """`message` is for the listeners, `note` for the model."""
    logged: list[records.Record] = [transition]
    logged += [records.Notice(transition.name, message)] * bool(message) + [records.Note(note)] * bool(note)
    return [Log(record, reason=transition.name) for record in logged]


def stop(state: State, status: Status, reason: str, at: float = 0) -> list[Action]:
    """For a turn that may have a step or calls under way: `stopping` winds them up, and ends it."""
    return [Log(records.Stop(state.turn.id, status, reason), reason=reason, at=at)]
