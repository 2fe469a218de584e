import asyncio

from tests.support.fleet import app, until
from turnfleet import ToolContext, tool
from turnfleet.testing import Call, Reply

SHORT_LEASE = {"lease_seconds": 1}


class Till:
    """Makes a tool that pays, and keeps the sum in the conversation's state."""

    def __init__(self):
        self.paid = []

    def tool(self, **options):
        async def pay(ctx: ToolContext, cents: int) -> str:
            self.paid.append(cents)
            ctx.state["paid"] = ctx.state.get("paid", 0) + cents
            return f"paid {cents}"

        return tool(pay, **options)

    def app(self, approval=False, **options):
        return app(self.tool(approval=approval), **options)


class Held:
    """A hook or policy whose first call waits to be released."""

    def __init__(self, answer=None):
        self.calls = []
        self.release = (released := asyncio.Event()).set
        self._answer, self._released = answer, released

    async def __call__(self, ctx, *arguments):
        self.calls.append((ctx, *arguments))
        if len(self.calls) == 1:
            await self._released.wait()
        return self._answer

    async def reached(self):
        await until(lambda: self.calls)


def paying(*amounts):
    return Reply(*(Call("pay", {"cents": cents}) for cents in amounts))


def breaks(*_):
    raise RuntimeError("the password is swordfish")


async def hangs(*_):
    await asyncio.Event().wait()


async def send(running, text="hi", conversation="c", **options):
    return await running.client.send("a", text, conversation=conversation, **options)


async def asked(client, count=1):
    """The waiting approvals, once there are that many."""

    async def all_there():
        return len(await client.approvals()) == count

    await until(all_there)
    return await client.approvals()


async def parked(running):
    await until(lambda: not running.coordinators[-1].leases)


async def take_over(running, app=None):
    await running.kill(running.coordinators[-1])
    await running.add_coordinator(app)


async def replace_tool_worker(running, app):
    await running.drain(running.tool_workers[-1])
    await running.add_tool_worker(app)


def told(running):
    """The results in the last request."""
    return [result.text for result in running.api.requests[-1].results]


def in_view(running):
    """The texts of the last request's messages."""
    blocks = (block for message in running.api.requests[-1].messages for block in message["content"])
    return [block["text"] for block in blocks if block["type"] == "text"]


def ever_sent(running, text):
    return any(text.encode() in request.raw for request in running.api.requests)


def codes(events):
    return [event.code for event in events if event.type == "status" and event.window_left is None]
