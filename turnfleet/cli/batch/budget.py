"""A batch's cost cap. What a turn costs is known only when it ends, so those in flight are reckoned with."""

from dataclasses import dataclass

from turnfleet.cli.batch.results import Ended
from turnfleet.cli.figures import dollars


@dataclass(slots=True)
class Budget:
    cap_usd: float | None
    spent_usd: float = 0
    dearest_usd: float = 0
    unpriced: bool = False
    completed: int = 0

    @property
    def total_usd(self) -> float | None:
        return None if self.unpriced else self.spent_usd

    def pay(self, ended: Ended) -> None:
        self.spent_usd += ended.cost_usd or 0
        self.dearest_usd = max(self.dearest_usd, ended.cost_usd or 0)
        self.unpriced |= ended.cost_usd is None
        self.completed += ended.status == "completed"

    def allows_another(self, in_flight: int) -> bool:
        if self.cap_usd is None:
            return True
        # No more are in flight than have shown their cost: a few cheap turns say little about a hundred others.
        if self.unpriced or in_flight >= max(1, self.completed):
            return False
        return self.spent_usd + (in_flight + 1) * self.dearest_usd <= self.cap_usd

    def why_not(self) -> str:
        if self.unpriced:
            return "--max-cost cannot be kept, as a model's price is not known: give it in App(prices=...)"
        return f"a turn has cost up to {dollars(self.dearest_usd)}, so another might pass --max-cost; raise it to go on"
