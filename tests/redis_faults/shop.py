"""The workload: each turn streams a reply, charges one order with a write, and answers."""

import asyncio
import itertools
from collections import Counter
from contextlib import asynccontextmanager

from tests.support.fleet import all_events, app, shown, until
from turnfleet import ToolContext, tool
from turnfleet.testing import Call, Reply

SHORT = 2
"""A lease for tests that need heartbeats."""
NEVER = 3600
"""A lease for tests that must pass without a single heartbeat."""


def text_of(order):
    return f"Charging {order}. One moment. Charged {order}."


class Shop:
    """Clear `may_reply`, `may_charge` or `may_end` to hold turns in their first reply, their tool or their last."""

    def __init__(self):
        self.charges = Counter()
        self.may_reply, self.may_charge, self.may_end = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.release()

        @tool
        async def charge(ctx: ToolContext, order: str) -> str:
            """Charge an order."""
            self.charges[order] += 1
            ctx.progress("asking the bank")
            await self.may_charge.wait()
            return "done"

        self.app = app(charge)

    def script(self, request):
        order = request.prompt
        if request.step == 0:
            return Reply(f"Charging {order}. ", self.may_reply, "One moment. ", Call("charge", {"order": order}))
        return Reply(f"Charged {order}.", self.may_end)

    async def buy(self, client, name):
        return Order(self, name, await client.send("a", name, conversation=name))

    async def serves(self, client, name="new"):
        await (await self.buy(client, name)).check()

    async def hold_two(self, client):
        """One order that is held in its tool, and one that is held mid-reply."""
        self.may_charge.clear()
        charging = await self.buy(client, "charging")
        await charging.saw("tool_progress")
        self.may_reply.clear()
        replying = await self.buy(client, "replying")
        await replying.saw("text")
        return charging, replying

    def release(self):
        self.may_reply.set()
        self.may_charge.set()
        self.may_end.set()

    @asynccontextmanager
    async def busy(self, client, customers=8):
        """Keep buying during the block. Yields the orders that have been accepted so far."""
        orders, numbers, closing = Orders(), itertools.count(), False

        async def keep_buying():
            while not closing:
                orders.append(order := await self.buy(client, f"order-{next(numbers)}"))
                await order.listening

        async with asyncio.TaskGroup() as tasks:
            for _ in range(customers):
                tasks.create_task(keep_buying())
            await orders.more(2 * customers)
            yield orders
            closing = True


class Order:
    """An accepted turn, and someone who listens to it from the start."""

    def __init__(self, shop, name, turn):
        self.shop, self.name, self.turn, self.events = shop, name, turn, []
        self.listening = asyncio.create_task(self._listen())

    async def _listen(self):
        async for event in self.turn.events():
            self.events.append(event)

    def count(self, type):
        return sum(event.type == type for event in self.events)

    async def saw(self, type):
        await until(lambda: self.count(type))

    async def check(self, may_be_unknown=False):
        """It completed once and was charged once, and its listener saw what is stored."""
        await asyncio.wait_for(self.listening, 60)
        result = self.events[-1].result
        assert (result.status, self.count("result"), self.count("message")) == ("completed", 1, 2), result
        assert shown(self.events) == text_of(self.name)
        assert (await all_events(self.turn))[-1].result == result
        if may_be_unknown and result.unknown_calls:
            assert self.shop.charges[self.name] <= 1
        else:
            assert (self.shop.charges[self.name], result.unknown_calls) == (1, ())


class Orders(list):
    async def more(self, count=16):
        wanted = len(self) + count
        await until(lambda: len(self) >= wanted, timeout=60)

    async def check(self, **options):
        await asyncio.gather(*(order.check(**options) for order in self))
