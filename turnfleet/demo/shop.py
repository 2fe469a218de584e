"""A stand-in for a shop's own services. It lives in the memory of the tool worker."""

import asyncio
from dataclasses import dataclass, field

_LATENCY_SECONDS = 0.25


@dataclass
class Order:
    customer: str
    item: str
    cents: int
    parcel: str
    refunds: dict[str, int] = field(default_factory=dict)
    """In cents, by idempotency key."""
    warehouse_notes: list[str] = field(default_factory=list)

    @property
    def refundable_cents(self) -> int:
        return self.cents - sum(self.refunds.values())


def sample_orders() -> dict[str, Order]:
    return {
        "A17": Order("ada", "blue teapot", 4200, "lost in transit"),
        "A18": Order("ada", "set of cups", 1800, "delivered"),
        "B42": Order("ben", "kettle", 6500, "out for delivery"),
    }


orders = sample_orders()


async def fetch(order_id: str) -> Order | None:
    await asyncio.sleep(_LATENCY_SECONDS)
    return orders.get(order_id)
