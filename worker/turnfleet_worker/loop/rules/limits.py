"""What a turn may spend. The reason of a `limit_reached` names the setting."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.loop.actions import Action, Alarm
from turnfleet_worker.loop.slices import on
from turnfleet_worker.loop.turn import end

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


_BUDGET_SHARE = 0.9
_SMALL_STEP_TOKENS = 500
_MAX_SMALL_STEPS = 3


@dataclass(slots=True)
class Spending:
    conversation_usd: float = 0
    unpriced: bool = False
    tokens: int = 0
    """Of the turn's output and results."""
    of_last_results: int = 0
    tokens_out_of_view: int = 0
    """As many as had been used when the history was last compacted."""
    last_steps: list[int] = field(default_factory=list)

    @on(records.TurnStarted)
    def start(self, record: records.TurnStarted, state: State) -> None:
        self.tokens, self.tokens_out_of_view, self.last_steps = 0, 0, []

    @on(records.ChildEnded)
    def pay_through(self, record: records.ChildEnded, state: State) -> None:
        self.conversation_usd += record.result.cost_usd or 0
        self.unpriced |= record.result.cost_usd is None

    @on(records.Edited)
    def carry(self, record: records.Edited, state: State) -> None:
        if record.trigger:
            self.tokens_out_of_view = self.tokens
        elif record.stage in ("budget", "hook") and self.last_steps:  # only what the model sees counts
            self._add_results(state)

    @on(records.Replied, records.StepAbandoned, records.Summarised)
    def pay(self, record: records.Replied | records.StepAbandoned | records.Summarised, state: State) -> None:
        self.conversation_usd += record.cost_usd or 0
        self.unpriced |= record.cost_usd is None
        if isinstance(record, records.Replied):
            self.last_steps = [*self.last_steps[1 - _MAX_SMALL_STEPS :], 0]
            self.of_last_results = 0
            self._add(record.usage.output_tokens)
            self._add_results(state)

    @on(records.CallEnded)
    def read(self, record: records.CallEnded, state: State) -> None:
        if record.call in state.calls.by_id and not state.step.open:
            self._add_results(state)

    def _add_results(self, state: State) -> None:
        if state.calls.in_order and not state.calls.open:
            tokens = round(sum(answer.tokens for answer in state.history.items[-1].answers) * state.history.scale)
            self._add(tokens - self.of_last_results)
            self.of_last_results = tokens

    def _add(self, tokens: int) -> None:
        self.tokens += tokens
        self.last_steps[-1] += tokens


def enforce(state: State, agent: Agent) -> list[Action] | None:
    turn, spent, limits = state.turn, state.spending, agent.limits
    if turn.steps >= agent.max_steps:
        reached = "max_steps"
    elif agent.max_cost_usd and (turn.cost_usd is None or turn.cost_usd >= agent.max_cost_usd):
        reached = "max_cost_usd"
    elif (share := state.children.budget_usd) is not None and (turn.cost_usd is None or turn.cost_usd >= share):
        reached = "the share of its parent's budget"
    elif limits.conversation_cost_usd and spent.conversation_usd >= limits.conversation_cost_usd:
        reached = "conversation_cost_usd"
    elif limits.task_budget and spent.tokens >= limits.task_budget:
        reached = "task_budget"
    elif limits.token_budget and spent.tokens >= _BUDGET_SHARE * limits.token_budget:
        reached = "token_budget"
    elif limits.token_budget and sum(each < _SMALL_STEP_TOKENS for each in spent.last_steps) == _MAX_SMALL_STEPS:
        reached = "diminishing_returns"
    else:
        return None
    return end(state, "limit_reached", reached)


def add_deadline(state: State, agent: Agent, actions: list[Action]) -> list[Action]:
    if not agent.limits.deadline or state.stopping.order or state.hooks.concluded:
        return actions
    stop = records.Stop(state.turn.id, "limit_reached", "deadline")
    return [*actions, Alarm(stop, reason=stop.reason, at=state.turn.started_at + agent.limits.deadline)]
