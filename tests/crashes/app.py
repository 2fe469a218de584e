"""The app that these tests crash. Its tools keep their ledger in files, so they work in any process."""

import asyncio
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from turnfleet import Agent, App, ToolContext, tool

MODEL = "claude-sonnet-5-6"
POLL_SECONDS = 0.005


class Ledger:
    """Every run of a tool, by the name that is its input. A run waits for as long as its name is held."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def hold(self, *names):
        for name in names:
            (self.folder / f"{name}.held").touch()

    def release(self, *names):
        for name in names:
            (self.folder / f"{name}.held").unlink()

    def holds(self, name):
        return (self.folder / f"{name}.held").exists()

    def began(self, name):
        """The idempotency key of each run that began."""
        return self._read(f"{name}.began")

    def finished(self, name):
        return self._read(f"{name}.finished")

    def write(self, file, key):
        with (self.folder / file).open("a") as lines:
            lines.write(f"{key}\n")

    def _read(self, file):
        return path.read_text().split() if (path := self.folder / file).exists() else []


def _begin(ctx, name):
    ledger = Ledger(ctx.context["ledger"])
    ledger.write(f"{name}.began", ctx.idempotency_key)
    return ledger


async def _run(ctx, name):
    ledger = _begin(ctx, name)
    while ledger.holds(name):
        await asyncio.sleep(POLL_SECONDS)
    ledger.write(f"{name}.finished", ctx.idempotency_key)
    return name


def _run_blocking(ctx, name):
    ledger = _begin(ctx, name)
    while ledger.holds(name):
        time.sleep(POLL_SECONDS)
    ledger.write(f"{name}.finished", ctx.idempotency_key)
    return name


@tool(read_only=True)
async def read(ctx: ToolContext, name: str):
    return await _run(ctx, name)


@tool(idempotent=True)
async def put(ctx: ToolContext, name: str):
    """A write that may be repeated."""
    return await _run(ctx, name)


@tool
async def pay(ctx: ToolContext, name: str):
    """A write that may not."""
    ctx.progress("paying")
    return await _run(ctx, name)


@tool(interruptible=False)
async def ship(ctx: ToolContext, name: str):
    return await _run(ctx, name)


@tool
async def block(ctx: ToolContext, name: str):
    """Blocks the event loop."""
    return _run_blocking(ctx, name)


@tool(timeout=0.1)
async def freeze(ctx: ToolContext, name: str):
    """Blocks the event loop, beyond its timeout."""
    return _run_blocking(ctx, name)


@tool
def hang(ctx: ToolContext, name: str):
    """Blocks a thread."""
    return _run_blocking(ctx, name)


@tool
async def cling(ctx: ToolContext, name: str):
    """Ignores cancellation, and blocks a thread that Python waits for at exit."""
    thread = asyncio.ensure_future(asyncio.to_thread(_run_blocking, ctx, name))
    while not thread.done():
        with suppress(asyncio.CancelledError):
            await asyncio.shield(thread)


@tool(read_only=True)
async def crash(ctx: ToolContext, name: str):
    await _run(ctx, name)
    os.kill(os.getpid(), signal.SIGKILL)


def app_with(*tools, name="a", **options):
    return App([Agent(name, model=MODEL, tools=tools, **options)])


app = app_with(read, put, pay, ship, block, freeze, hang, cling, crash)
