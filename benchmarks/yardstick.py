"""Our adapter for the yardstick: one coordinator and one tool worker, with default settings, metrics and logs."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from workloads import MAX_TOKENS, MODEL, lookup

from turnfleet import Agent, App, Client, Settings, tool
from turnfleet_broker.runtime.logs import configure_logs
from turnfleet_broker.runtime.serve import serve

PACKAGES = ["turnfleet", "anthropic", "redis", "hiredis"]
SERVICES = ["redis"]
WORKERS = ["coordinator", "tool_worker"]

app = App([Agent("bench", model=MODEL, max_tokens=MAX_TOKENS, tools=[tool(lookup, read_only=True)])])


async def coordinator() -> None:
    configure_logs()
    await serve(app.coordinator(Settings(redis_url=os.environ["REDIS_URL"])))


async def tool_worker() -> None:
    configure_logs()
    await serve(app.tool_worker(Settings(redis_url=os.environ["REDIS_URL"])))


@asynccontextmanager
async def client() -> AsyncIterator[Callable[[str, str], AsyncIterator[str]]]:
    async def converse(name: str, prompt: str) -> AsyncIterator[str]:
        turn = await fleet.send("bench", prompt, conversation=name)
        async for event in turn.events():
            if event.type == "text":
                yield event.text

    async with Client(os.environ["REDIS_URL"]) as fleet:
        yield converse
