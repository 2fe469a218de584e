"""Tells listeners what a turn starts with, in the commit of its first decision."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.context.reading import read_result
from turnfleet_worker.loop.actions import Action, AwaitTools, Log
from turnfleet_worker.loop.rules.permissions import mode_of
from turnfleet_worker.loop.rules.prefix import narrowed
from turnfleet_worker.loop.slices import PerTurn, on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


@dataclass(slots=True)
class Introduction(PerTurn):
    given: bool = False

    @on(records.Configured)
    def give(self, record: records.Configured, state: State) -> None:
        self.given = True


def introduce(state: State, agent: Agent, actions: list[Action]) -> list[Action]:
    if (
        state.introduction.given
        or agent.name != state.turn.agent
        or any(isinstance(each, AwaitTools) for each in actions)
    ):
        return actions
    only = narrowed(state)
    setup = records.Setup(
        state.choice.model_for(agent),
        mode_of(state, agent),
        tuple(sorted(name for name in agent.tool_names - {read_result.name} if only is None or name in only)),
        tuple(agent.commands_by_name),
        tuple(agent.skills_by_name),
        tuple(agent.subagents_by_name),
    )
    return [Log(records.Configured(setup), reason="the turn begins"), *actions]
