"""What the workers run: `app`, or `old_app`, which lacks one agent and one tool. Only they import this."""

import asyncio
import os
import signal
import time

from tests.chaos import ledger, sabotage
from tests.chaos.plan import BLOCKED_SECONDS
from turnfleet import Agent, App, ToolContext, ToolError, tool

MODEL = "claude-sonnet-5-6"


async def perform(ctx, op, seconds, **more):
    """The effect lies in the middle, so a worker may be lost on either side of it."""
    ledger.write("began", op, ctx, seconds=seconds, **more)
    await asyncio.sleep(seconds / 2)
    ledger.write("applied", op, ctx, seconds=seconds, **more)
    ctx.progress("halfway")
    await asyncio.sleep(seconds / 2)
    return f"done {op}"


def die(*_):
    """By a signal that no fault sends, so that the exit status names the cause."""
    signal.raise_signal(signal.SIGUSR2)


@tool(read_only=True)
async def read(ctx: ToolContext, op: str, seconds: float) -> str:
    """Look something up."""
    return await perform(ctx, op, seconds)


@tool(read_only=True, abort_siblings=True)
async def veto(ctx: ToolContext, op: str, seconds: float) -> str:
    """Fail, and take the other calls along."""
    await perform(ctx, op, seconds)
    raise ToolError("vetoed")


@tool
async def write(ctx: ToolContext, op: str, seconds: float) -> str:
    """Do what must not be done twice."""
    return await perform(ctx, op, seconds)


@tool
async def new_write(ctx: ToolContext, op: str, seconds: float) -> str:
    """Do what the old version cannot."""
    return await perform(ctx, op, seconds)


@tool(idempotent=True)
async def upsert(ctx: ToolContext, op: str, seconds: float) -> str:
    """Do what counts once for each key."""
    return await perform(ctx, op, seconds)


@tool(approval=True)
async def pay(ctx: ToolContext, op: str, seconds: float, cents: int) -> str:
    """Do what a person must have seen first."""
    return await perform(ctx, op, seconds, cents=cents)


@tool(interruptible=False)
def commit(ctx: ToolContext, op: str, seconds: float) -> str:
    """Do, in a thread, what must not be left half done."""
    return asyncio.run(perform(ctx, op, seconds))


@tool(idempotent=True)
async def kill_tool_worker(ctx: ToolContext, op: str, seconds: float) -> str:
    """Kill each worker that tries it."""
    ledger.write("began", op, ctx)
    die()


@tool(concurrency_safe=die)
async def kill_coordinator(ctx: ToolContext, op: str, seconds: float) -> str:
    """Kill each coordinator that asks how to schedule it."""
    return await perform(ctx, op, seconds)


OLD_TOOLS = [read, veto, write, upsert, pay, commit, kill_tool_worker, kill_coordinator]


def app_of(names, tools):
    helper = Agent("helper", model=MODEL, system="Help.", tools=tools)
    return App([Agent(name, model=MODEL, system="Obey.", tools=tools, subagents=[helper]) for name in names])


app = app_of(["clerk", "new_clerk"], [*OLD_TOOLS, new_write])
old_app = app_of(["clerk"], OLD_TOOLS)

# Python runs a handler in the main thread, so this blocks the event loop wherever it happens to be.
signal.signal(signal.SIGUSR1, lambda *_: time.sleep(BLOCKED_SECONDS))

if os.environ["CHAOS_SABOTAGE"] == "fence":
    sabotage.remove_fence()
