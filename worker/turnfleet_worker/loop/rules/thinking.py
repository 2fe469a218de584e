"""Thinking that no longer fits what comes before it, which the API would refuse."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.loop.actions import Action, Log
from turnfleet_worker.loop.causes import Cause
from turnfleet_worker.loop.slices import on
from turnfleet_worker.loop.turn import go_on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


_CAN_DROP = re.compile(r"claude-(fable|opus|sonnet|haiku)-5")


@dataclass(slots=True)
class Thinking:
    unbound: bool = False

    @on(records.ThinkingUnbound, records.ThinkingStripped)
    def change(self, record: object, state: State) -> None:
        self.unbound = isinstance(record, records.ThinkingUnbound)


def recover(state: State, agent: Agent) -> list[Action] | None:
    if state.step.cause != Cause.SIGNATURE:
        return None
    if not (state.thinking.unbound or any(item.thinks for item in state.history.items)):
        return None
    # Each way out is tried once: after the second there is no thinking left to refuse.
    unbind = not state.thinking.unbound and _in_tool_round(state) and _can_drop(state, agent)
    record = (records.ThinkingUnbound if unbind else records.ThinkingStripped)("the API refused it")
    return [Log(record, reason=state.step.detail), *go_on(records.Transition("drop_thinking"))]


def follow_edits(state: State, agent: Agent) -> list[Action] | None:
    if not (state.history.mismatched or state.thinking.unbound):
        return None
    reason, can_drop = "what it was bound to has changed", _can_drop(state, agent)
    if state.history.mismatched and can_drop and _in_tool_round(state):  # the API wants that round's thinking back
        return [Log(records.ThinkingUnbound(reason), reason=reason)]
    if state.history.mismatched or not can_drop:
        return [Log(records.ThinkingStripped(reason), reason=reason)]
    return None


def _in_tool_round(state: State) -> bool:
    return bool(state.history.items and state.history.items[-1].answers)


def _can_drop(state: State, agent: Agent) -> bool:
    adaptive = (agent.options.thinking or {}).get("type", "adaptive") == "adaptive"
    return adaptive and bool(_CAN_DROP.match(state.choice.model_for(agent)))
