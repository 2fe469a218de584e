"""Whether the API's prompt cache still holds the history."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.loop.slices import on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


_TTL_SECONDS = {"5m": 300, "1h": 3600, None: 0}


@dataclass(slots=True)
class PromptCache:
    """When the API last read the history, and for which model."""

    asked: tuple[str, float] = ("", 0)
    answered: tuple[str, float] = ("", 0)

    @on(records.StepStarted)
    def ask(self, record: records.StepStarted, state: State) -> None:
        self.asked = record.model, state.time

    @on(records.Replied)
    def answer(self, record: records.Replied, state: State) -> None:
        self.answered = self.asked

    @on(records.Pinned, records.ThinkingStripped, records.Edited)
    def void(self, record: object, state: State) -> None:
        if not (isinstance(record, records.Edited) and record.stage == "budget"):  # that edits only what is unsent
            self.answered = "", 0

    def is_warm(self, state: State, agent: Agent) -> bool:
        model, at = self.answered
        return model == state.choice.model_for(agent) and state.time - at < _TTL_SECONDS[agent.options.cache_ttl]
