"""The running turn, and what its result will say."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from turnfleet_broker import records
from turnfleet_broker.results import Result, Status, Usage, add_costs
from turnfleet_worker.loop.actions import Action, End, Log
from turnfleet_worker.loop.slices import on

if TYPE_CHECKING:
    from turnfleet_worker.loop.state import State

_NO_USAGE = Usage()


@dataclass(slots=True)
class Turn:
    id: str = ""
    """Empty between turns."""
    agent: str = ""
    path: tuple[str, ...] = ()
    """The agent, after those whose sub-agent it is."""
    background: bool = False
    compact: str | None = None
    kind: str = "chat"
    trace: str = ""
    number: int = 0
    started_at: float = 0
    steps: int = 0
    usage: Usage = _NO_USAGE
    """A summary that arrives between turns counts for the next."""
    cost_usd: float | None = 0.0
    last_notice: str = ""
    """What listeners have been told since the last step began."""

    @property
    def asks_model(self) -> bool:
        """Whether a caller's message began it."""
        return self.kind == "chat" and self.compact is None

    @on(records.TurnStarted)
    def start(self, record: records.TurnStarted, state: State) -> None:
        self.id, self.agent, self.compact = record.turn, record.agent or self.agent, record.compact
        self.background, self.number, self.started_at = record.priority == "background", state.number, state.time
        self.path = (*record.lineage.ancestors, self.agent) if record.lineage else (self.agent,)
        self.kind, self.steps, self.last_notice = record.kind, 0, ""

    @on(records.TurnStarted, records.Traced)
    def join_trace(self, record: records.TurnStarted | records.Traced, state: State) -> None:
        self.trace = record.trace

    @on(records.Replied, records.StepAbandoned, records.Summarised)
    def spend(self, record: records.Replied | records.StepAbandoned | records.Summarised, state: State) -> None:
        self.steps += isinstance(record, records.Replied)
        self.usage += record.usage
        self.cost_usd = add_costs(self.cost_usd, record.cost_usd)

    @on(records.ChildEnded)
    def spend_through(self, record: records.ChildEnded, state: State) -> None:
        self.usage += record.result.usage
        self.cost_usd = add_costs(self.cost_usd, record.result.cost_usd)

    @on(records.Commanded)
    def command(self, record: records.Commanded, state: State) -> None:
        self.compact = record.compact

    @on(records.Notice, records.StepStarted)
    def notice(self, record: object, state: State) -> None:
        if not isinstance(record, records.Notice):
            self.last_notice = ""
        elif record.window_left is None:
            self.last_notice = record.code

    @on(records.TurnEnded)
    def close(self, record: records.TurnEnded, state: State) -> None:
        if record.turn == self.id:  # else a queued turn was withdrawn
            self.id, self.usage, self.cost_usd = "", _NO_USAGE, 0.0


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
        denials=tuple(state.permits.denials),
        unknown_calls=tuple(state.unknown.of_turn.values()),
    )
    return [End(result, reason=reason)]


def go_on(transition: records.Transition, message: str = "", note: str = "") -> list[Action]:
    """`message` is for the listeners, `note` for the model."""
    logged: list[records.Record] = [transition]
    logged += [records.Notice(transition.name, message)] * bool(message) + [records.Note(note)] * bool(note)
    return [Log(record, reason=transition.name) for record in logged]
