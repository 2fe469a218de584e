"""The steps that wait for one model: interactive before background, and the tenants of each in turn."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass

from turnfleet_broker.runtime.rates import Amounts


@dataclass(eq=False, slots=True)
class Waiter:
    input_tokens: int
    tenant: str
    background: bool
    admitted: asyncio.Future[Amounts]


class Line:
    def __init__(self) -> None:
        self._rings: list[OrderedDict[str, OrderedDict[Waiter, None]]] = [OrderedDict(), OrderedDict()]
        self.lengths = [0, 0]
        """How many interactive and background steps wait."""

    def first(self) -> Waiter | None:
        for ring in self._rings:
            for lane in ring.values():
                return next(iter(lane))
        return None

    def add(self, waiter: Waiter) -> None:
        self._rings[waiter.background].setdefault(waiter.tenant, OrderedDict())[waiter] = None
        self.lengths[waiter.background] += 1

    def discard(self, waiter: Waiter) -> None:
        ring = self._rings[waiter.background]
        if (lane := ring.get(waiter.tenant)) and waiter in lane:
            del lane[waiter]
            self.lengths[waiter.background] -= 1
            if not lane:
                del ring[waiter.tenant]

    def serve(self, waiter: Waiter) -> None:
        """Its tenant goes to the back."""
        self._rings[waiter.background].move_to_end(waiter.tenant)
        self.discard(waiter)
