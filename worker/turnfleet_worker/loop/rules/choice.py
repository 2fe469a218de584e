"""Which model and effort a turn runs on: the caller's choice, within what the agent allows, or the fallback."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.loop.actions import Action
from turnfleet_worker.loop.causes import Cause
from turnfleet_worker.loop.slices import on
from turnfleet_worker.loop.turn import end, go_on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


_OVERLOADS_BEFORE_FALLBACK = 3


@dataclass(slots=True)
class Choice:
    of_conversation: str = ""
    model: str = ""
    effort: str = ""
    tools: tuple[str, ...] | None = None
    of_tools: str = ""
    by_tool: str = ""
    fallback: str = ""
    overloads: int = 0

    def model_for(self, agent: Agent) -> str:
        by_tool = self.by_tool if self.by_tool in agent.models else ""  # a bad choice must not fail every later turn
        return self.fallback or by_tool or self.model or agent.model

    def change(self, model: str) -> None:
        """By a tool or a hook. It holds until a caller chooses."""
        self.by_tool = self.of_tools = model

    @on(records.ModelSet)
    def set_model(self, record: records.ModelSet, state: State) -> None:
        self.of_conversation, self.of_tools = record.model, ""

    @on(records.TurnStarted)
    def start(self, record: records.TurnStarted, state: State) -> None:
        self.model, self.effort, self.tools = record.model or self.of_conversation, record.effort, record.tools
        self.fallback, self.overloads = "", 0
        self.by_tool = "" if record.model else self.of_tools

    @on(records.Commanded)
    def command(self, record: records.Commanded, state: State) -> None:
        self.model, self.effort = record.model or self.model, record.effort or self.effort
        self.by_tool = "" if record.model else self.by_tool
        if record.tools is not None:  # it cannot bring back what the caller has left out
            self.tools = tuple(name for name in record.tools if self.tools is None or name in self.tools)

    @on(records.StepAbandoned, records.Replied)
    def count(self, record: object, state: State) -> None:
        self.overloads = self.overloads + (state.step.cause == Cause.OVERLOADED) if state.step.cause else 0

    @on(records.Transition)
    def fall_back(self, record: records.Transition, state: State) -> None:
        self.fallback = record.model or self.fallback


def check_allowed(state: State, agent: Agent) -> list[Action] | None:
    choice = state.choice
    wishes = [("model", choice.model, agent.models), ("effort", choice.effort, agent.efforts)]
    wishes += (("tool", name, agent.tool_names) for name in choice.tools or ())
    for kind, name, allowed in wishes:
        if name and name not in allowed:
            return end(state, "failed", f"agent {agent.name!r} does not allow the {kind} {name!r}")
    return None


def fall_back(state: State, agent: Agent) -> list[Action] | None:
    choice, fallback = state.choice, agent.fallback_model
    if state.step.cause != Cause.OVERLOADED or not fallback or choice.model_for(agent) == fallback:
        return None
    if choice.overloads < min(_OVERLOADS_BEFORE_FALLBACK, agent.options.max_retries + 1):
        return None
    message = f"{choice.model_for(agent)} is overloaded; going on with {fallback}."
    return go_on(records.Transition("fallback", model=fallback), message)
