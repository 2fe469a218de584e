"""A Redis and coordinators, each in a process of its own, for the benchmarks that need a whole fleet."""

import asyncio
import contextlib
import multiprocessing
import tempfile
from collections.abc import Callable, Coroutine, Iterator, Mapping
from pathlib import Path
from typing import Any

import uvloop

from turnfleet import Agent, App, Client, Settings
from turnfleet_broker.embedded import redis_server
from turnfleet_broker.namespace import Namespace, offer
from turnfleet_broker.runtime.serve import serve
from turnfleet_worker.model.governor import RateLimit

AGENT, MODEL = "bench", "claude-sonnet-5-6"
COORDINATORS = 3


@contextlib.contextmanager
def redis() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder, redis_server(Path(folder), "redis-server") as url:
        yield url


@contextlib.contextmanager
def processes(count: int, main: Callable[..., Coroutine[Any, Any, None]], *args: object) -> Iterator[None]:
    context = multiprocessing.get_context("spawn")
    children = [context.Process(target=_run, args=(main, *args), daemon=True) for _ in range(count)]
    for child in children:
        child.start()
    try:
        yield
    finally:
        for child in children:
            child.kill()
            child.join()


async def coordinator(redis_url: str, api_url: str, limits: Mapping[str, RateLimit]) -> None:
    app = App([Agent(AGENT, model=MODEL)], rate_limits=limits)
    await serve(app.coordinator(Settings(redis_url=redis_url), api_url=api_url, api_key="any"), metrics_port=0)


async def register_agent(redis_url: str) -> None:
    """So that turns can be queued before any coordinator runs."""
    async with contextlib.AsyncExitStack() as stack:
        namespace = await Namespace.open(Settings(redis_url=redis_url))
        stack.push_async_callback(namespace.close)
        await namespace.announce([offer("agent", AGENT)])


async def enqueue(client: Client, count: int, prompt: Callable[[int], str], **options: Any) -> None:
    for start in range(0, count, 500):
        await asyncio.gather(*(client.send(AGENT, prompt(n), **options) for n in range(start, min(start + 500, count))))


def _run(main: Callable[..., Coroutine[Any, Any, None]], *args: object) -> None:
    uvloop.run(main(*args))
