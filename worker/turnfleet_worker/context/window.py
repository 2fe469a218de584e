"""The working window, and how full it is."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.loop.causes import Cause
from turnfleet_worker.loop.slices import on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


OVERFLOWS = frozenset({Cause.TOO_LONG, Cause.TOO_LARGE, Cause.WINDOW})

_MODEL_WINDOW = 1_000_000
_FULL_SCALE = 200_000
_NAMED = re.compile(r"(\d+) tokens\D+(\d+)")


@dataclass(slots=True, frozen=True)
class Window:
    """The margins are those for 200,000 tokens, scaled down for smaller windows."""

    tokens: int
    of_model: int

    def scaled(self, margin: int) -> int:
        return margin * min(self.tokens, _FULL_SCALE) // _FULL_SCALE

    @property
    def summary(self) -> int:
        return self.scaled(20_000)

    @property
    def threshold(self) -> int:
        return self.tokens - self.scaled(20_000 + 13_000)

    @property
    def warning(self) -> int:
        return self.threshold - self.scaled(20_000)

    @property
    def full(self) -> int:
        """Where a turn stops if it may not compact. What is left is room to do so by hand."""
        return self.tokens - self.scaled(3_000)


@dataclass(slots=True)
class Windows:
    maxima: dict[str, int] = field(default_factory=dict)
    """By model, as the API's errors have named them."""
    told: int = 0
    """The fill that listeners last heard of; see `level`."""

    def of(self, state: State, agent: Agent) -> Window:
        of_model = self.maxima.get(state.choice.model_for(agent), _MODEL_WINDOW)
        return Window(min(agent.context_window, of_model), of_model)

    @on(records.StepAbandoned)
    def adopt(self, record: records.StepAbandoned, state: State) -> None:
        if record.cause == Cause.TOO_LONG and (maximum := named_sizes(record.detail)[1]):
            self.maxima[state.cache.asked[0]] = maximum

    @on(records.Notice)
    def tell(self, record: records.Notice, state: State) -> None:
        if record.window_left is not None:
            self.told = level(record)


def named_sizes(detail: str) -> tuple[int, int]:
    """The request's tokens and the model's maximum, or zeros."""
    named = _NAMED.search(detail)
    return (int(named[1]), int(named[2])) if named and int(named[1]) >= int(named[2]) >= 100 else (0, 0)


def level(notice: records.Notice) -> int:
    """Changes with each tenth of the window, and where the warning begins."""
    return round((1 - (notice.window_left or 0)) * 1000) // 100 * 2 + (notice.code == "context_low")
