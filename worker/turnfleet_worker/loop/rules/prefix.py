"""The system prompt and the tools. They change only between turns, and only by a record."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec
from msgspec import Raw

from turnfleet_broker import records
from turnfleet_worker.context.size import estimate
from turnfleet_worker.loop.actions import Action, Log
from turnfleet_worker.loop.slices import on
from turnfleet_worker.prompt.assembly import join_sections

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


@dataclass(slots=True)
class Prefix:
    system: str = ""
    tools: bytes = b"[]"
    names: frozenset[str] = frozenset()
    tokens: int = 0

    @on(records.Pinned)
    def change(self, record: records.Pinned, state: State) -> None:
        self.system, self.tools, self.names, self.tokens = _shared(record.system, bytes(record.tools))


def pin(state: State, agent: Agent) -> list[Action] | None:
    if state.step.attempt and not state.shared.tools_changed:
        return None
    tools = agent.encoded_tools(narrowed(state))
    pinned = state.reminders.system_context if agent.prompt.system_context else ""
    system = state.prefix.system if state.step.attempt else join_sections(agent.system_prompt, pinned or "")
    if (state.prefix.system, state.prefix.tools) == (system, tools):
        return None
    return [Log(records.Pinned(system, Raw(tools)), reason="the agent or its tools are new, or have changed")]


def narrowed(state: State) -> set[str] | None:
    """A tool cannot bring back what the caller has left out."""
    wishes = [set(names) for names in (state.choice.tools, state.shared.tools) if names is not None]
    return set.intersection(*wishes) if wishes else None


@lru_cache(maxsize=64)
def _shared(system: str, tools: bytes) -> tuple[str, bytes, frozenset[str], int]:
    """One copy for the thousands of conversations that have the same."""
    names = frozenset(tool["name"] for tool in msgspec.json.decode(tools))
    return system, tools, names, estimate(system.encode()) + estimate(tools)
