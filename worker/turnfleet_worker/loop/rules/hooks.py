"""When each hook is due. What it answers is logged with its consequences; see `effects.callbacks`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_broker.results import Result
from turnfleet_broker.transcript import INTERRUPTED
from turnfleet_worker.context.reading import read_result
from turnfleet_worker.loop.actions import Action, Consult, End, Log, Summarise
from turnfleet_worker.loop.slices import on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


@dataclass(slots=True)
class HookCalls:
    reviewed: set[int] = field(default_factory=set)
    """Inputs and results that a guard has passed, and the API has yet to take. A cancel does not let others by."""
    withheld: set[int] = field(default_factory=set)
    """Results that the model may not read in the original."""
    in_round: set[int] = field(default_factory=set)
    """Results since the last step began, which no guard may have seen."""
    asked: set[str] = field(default_factory=set)
    """Since the last reply."""
    instructions: str = ""
    returns: int = 0
    concluded: Result | None = None

    @on(records.TurnStarted)
    def start(self, record: records.TurnStarted, state: State) -> None:
        self.asked, self.instructions, self.returns, self.concluded = set(), "", 0, None

    @on(records.Replied)
    def reply(self, record: records.Replied, state: State) -> None:
        self.asked = set()
        if record.stop_reason != INTERRUPTED:
            self.reviewed = set()

    @on(records.Answered)
    def hear(self, record: records.Answered, state: State) -> None:
        self.asked.add(record.hook)
        if record.hook in ("input_submitted", "after_tool"):
            self.reviewed.add(int(record.subject))
        elif record.hook == "before_compaction" and record.verdict == "allow":
            self.instructions = record.text

    @on(records.CallEnded)
    def arrive(self, record: records.CallEnded, state: State) -> None:
        self.in_round.add(state.number)

    @on(records.StepStarted)
    def begin_round(self, record: records.StepStarted, state: State) -> None:
        self.in_round = set()

    @on(records.StepAbandoned)
    def discard(self, record: records.StepAbandoned, state: State) -> None:
        self.withheld |= self.in_round

    @on(records.Edited)
    def withhold(self, record: records.Edited, state: State) -> None:
        if record.stage == "hook":
            self.withheld.update(record.results)

    @on(records.Transition)
    def count(self, record: records.Transition, state: State) -> None:
        self.returns += record.name == "stop_hook"

    @on(records.Concluded)
    def conclude(self, record: records.Concluded, state: State) -> None:
        self.concluded = record.result


def after_end(state: State, agent: Agent) -> list[Action] | None:
    if (result := state.hooks.concluded) is None:
        return None
    if agent.hooks.turn_ended and "turn_ended" not in state.hooks.asked:
        return [Consult("turn_ended", reason="the result is settled")]
    return [End(result, reason=result.reason)]


def guard(state: State, agent: Agent) -> list[Action] | None:
    """One at a time and in order, as each may change the state."""
    hooks, reviewed = agent.hooks, state.hooks.reviewed
    for item in state.history.unaccepted() if hooks.input_submitted or hooks.after_tool else ():
        if hooks.input_submitted and item.kind == "input" and item.number not in reviewed:
            return [Consult("input_submitted", str(item.number), reason="the model is about to see it")]
        for answer in item.answers if hooks.after_tool else ():
            if answer.outcome != "not_run" and answer.name != read_result.name and answer.number not in reviewed:
                return [Consult("after_tool", str(answer.number), reason="the model is about to see it")]
    return None


def after_compaction(state: State, agent: Agent) -> list[Action] | None:
    if agent.hooks.after_compaction and state.compacting.edited and "after_compaction" not in state.hooks.asked:
        return [Consult("after_compaction", reason="the history has been compacted")]
    return None


def intercept(state: State, agent: Agent, actions: list[Action]) -> list[Action]:
    """Hooks that come before what the rules have decided. Those decide the same again afterwards."""
    hooks, calls = agent.hooks, state.hooks
    if hooks.before_compaction and "before_compaction" not in calls.asked and any(map(_compacts, actions)):
        return [Consult("before_compaction", reason="the history is about to be compacted")]
    if not (actions and isinstance(last := actions[-1], End) and state.turn.asks_model) or calls.concluded:
        return actions
    if last.result.status == "completed" and stop_is_due(state, agent):
        return [Consult("stop", reason="the model has finished")]
    if hooks.turn_ended:
        return [*actions[:-1], Log(records.Concluded(last.result), reason=last.reason)]
    return actions


def stop_is_due(state: State, agent: Agent) -> bool:
    """The model has finished, and the hook has yet to answer."""
    finished = bool(state.step.stop_reason) and not state.calls.in_order
    may_return = state.hooks.returns < agent.hooks.max_returns
    return bool(agent.hooks.stop) and finished and may_return and "stop" not in state.hooks.asked


def _compacts(action: Action) -> bool:
    if isinstance(action, Log):
        return isinstance(action.record, records.Edited) and bool(action.record.trigger)
    return isinstance(action, Summarise) and action.kind == "full"
