"""How a feature says which records change its slice of the state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from turnfleet_broker.records import TurnStarted

if TYPE_CHECKING:
    from turnfleet_worker.loop.state import State

Fold = TypeVar("Fold", bound=Callable[[Any, Any, "State"], None])


def on(*kinds: type) -> Callable[[Fold], Fold]:
    """Marks a method `(self, record, state)`. It may read the slices that come before its own in `State`."""

    def mark(method: Fold) -> Fold:
        method.folds = kinds  # type: ignore[attr-defined]
        return method

    return mark


@dataclass(slots=True)
class PerTurn:
    """A slice that each turn begins afresh."""

    @on(TurnStarted)
    def reset(self, record: TurnStarted, state: "State") -> None:
        type(self).__init__(self)
