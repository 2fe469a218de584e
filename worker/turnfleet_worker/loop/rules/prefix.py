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
    # A tool cannot bring back what the caller has left out.
    wishes = [set(names) for names in (state.choice.tools, state.shared.tools) if names is not None]
    tools = agent.encoded_tools(set.intersection(*wishes) if wishes else None)
    system = state.prefix.system if state.step.attempt else agent.prompt
    if (state.prefix.system, state.prefix.tools) == (system, tools):
        return None
    return [Log(records.Pinned(system, Raw(tools)), reason="the agent or its tools are new, or have changed")]


@lru_cache(maxsize=64)
def _shared(system: str, tools: bytes) -> tuple[str, bytes, frozenset[str], int]:
    """One copy for the thousands of conversations that have the same."""
    names = frozenset(tool["name"] for tool in msgspec.json.decode(tools))
    return system, tools, names, estimate(system.encode()) + estimate(tools)
