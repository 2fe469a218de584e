"""The conversations behind the stored export. `python -m tests.admin.story` prints one of the present version."""

import asyncio
import sys

from tests.admin.helpers import exported, reaches, stop_workers
from tests.support.fleet import MODEL, app, ask, first
from turnfleet import Agent, ToolContext, caller_tool, tool
from turnfleet.testing import Call, Fault, Fleet, Reply, Thinking

BUSY, TENANT = "c/1 {ü}", "acme"


@tool
async def open_folder(ctx: ToolContext) -> str:
    return await ctx.own("folder", "f1")


@tool(approval=True)
async def refund(ctx: ToolContext, cents: int) -> str:
    return f"{cents} cents to {ctx.context['customer']}, filed in {await ctx.asset('folder')}"


@tool(read_only=True)
async def whose(ctx: ToolContext) -> str:
    return ctx.context["customer"]


locate = caller_tool("locate", "Where the customer is.", {"type": "object"}, timeout=1e9)
APP = app(open_folder, whose, locate, subagents=[Agent("clerk", model=MODEL, tools=[refund])])

SCRIPT = [
    Reply(Thinking("A folder first."), Call("open_folder"), Call("delegate", {"agent": "clerk", "prompt": "Look."})),
    "Looked.",
    "Opened.",
    Reply(Call("delegate", {"agent": "clerk", "prompt": "Refund."})),
    Reply(Call("refund", {"cents": 100})),
    Reply(Call("locate")),
    Fault(400, message="the service is broken"),
]


async def tell(running):
    """One waits for a sub-agent's approval with a turn queued behind it, one for its caller, and one has failed."""
    client = running.client = running.client.for_tenant(TENANT)
    labels = {"customer": "u9"}
    await ask(running, "Open.", conversation=BUSY, idempotency_key="done", context={"customer": "u9"}, labels=labels)
    await first(await client.send("a", "Refund.", conversation=BUSY, idempotency_key="waiting"), "approval_requested")
    await client.send("a", "Who?", conversation=BUSY, idempotency_key="queued", context={"customer": "u10"})
    await first(await client.send("a", "Where?", conversation="asking", idempotency_key="asking"), "tool_requested")
    await ask(running, conversation="failed", retention=9e9)
    for conversation in (BUSY, "asking"):
        await reaches(client, "waiting", conversation)


async def _main():
    async with Fleet(APP, SCRIPT) as running:
        await tell(running)
        await stop_workers(running)
        sys.stdout.buffer.writelines(await exported(running.client))


if __name__ == "__main__":
    asyncio.run(_main())
