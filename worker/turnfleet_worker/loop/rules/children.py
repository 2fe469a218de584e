"""Sub-agents: conversations of their own, each started by a call and paid for out of this turn."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.built_in import READ_SKILL, SUBAGENT_POOL
from turnfleet_worker.context.reading import read_result
from turnfleet_worker.loop.actions import Action, Rest
from turnfleet_worker.loop.round import Call
from turnfleet_worker.loop.slices import PerTurn, on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


@dataclass(slots=True)
class Children(PerTurn):
    budget_usd: float | None = None
    """If this is a sub-agent's own turn: its share."""
    withheld_tools: tuple[str, ...] = ()
    """Likewise: what its ancestors have been denied."""
    started: int = 0
    reserved_usd: dict[str, float] = field(default_factory=dict)

    @on(records.TurnStarted)
    def start(self, record: records.TurnStarted, state: State) -> None:
        if record.lineage:
            self.budget_usd, self.withheld_tools = record.lineage.budget_usd, record.lineage.withheld_tools

    @on(records.CallDispatched)
    def reserve(self, record: records.CallDispatched, state: State) -> None:
        if record.pool == SUBAGENT_POOL:
            self.started += 1
            self.reserved_usd[record.call] = record.budget_usd or 0

    @on(records.CallEnded)
    def settle(self, record: records.CallEnded, state: State) -> None:
        self.reserved_usd.pop(record.call, None)


def too_many(state: State, agent: Agent, call: Call) -> str:
    """Why the call may not start a sub-agent."""
    if call.pool == SUBAGENT_POOL and state.children.started + _waiting(state).index(call) >= agent.limits.subagents:
        return f"a turn may start {agent.limits.subagents} sub-agents at most"
    return ""


def share_usd(state: State, agent: Agent, call: Call) -> float | None:
    """What is left is split evenly, so together they overshoot by no more than the last model call of each."""
    if call.pool != SUBAGENT_POOL:
        return None
    spent = math.inf if state.turn.cost_usd is None else state.turn.cost_usd
    limits = (
        (agent.max_cost_usd, spent),
        (state.children.budget_usd, spent),
        (agent.limits.conversation_cost_usd, state.spending.conversation_usd),
    )
    left = [limit - used for limit, used in limits if limit is not None]
    sharers = min(len(_waiting(state)), agent.limits.subagents - state.children.started)
    return max(0, min(left) - sum(state.children.reserved_usd.values())) / sharers if left else None


def withheld_tools(state: State, agent: Agent) -> frozenset[str]:
    """A sub-agent cannot bring back what a caller or a command has left out."""
    chosen = agent.tool_names if state.choice.tools is None else state.choice.tools
    # These two read only what is the agent's own.
    return agent.tool_names.difference(chosen, (read_result.name, READ_SKILL)).union(state.children.withheld_tools)


def rest(state: State, agent: Agent, actions: list[Action]) -> list[Action]:
    """The sub-agents may need this very slot."""
    return [*actions, Rest(reason="it waits for a sub-agent")] if state.children.reserved_usd else actions


def _waiting(state: State) -> list[Call]:
    return [call for call in state.calls.unended.values() if not call.dispatched and call.pool == SUBAGENT_POOL]
