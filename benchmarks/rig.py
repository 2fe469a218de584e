"""A Redis, workers and a model, each in a process of its own, for the benchmarks that need a whole fleet."""

import asyncio
import contextlib
import gc
import multiprocessing
import resource
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from dataclasses import dataclass
from multiprocessing.queues import SimpleQueue
from pathlib import Path
from typing import Any

import uvloop

from tests.support.processes import Processes
from tests.support.servers import Cluster, Server
from turnfleet import Agent, App, Client, Settings
from turnfleet.testing.api import Script, ScriptedAPI
from turnfleet_broker.embedded import redis_server
from turnfleet_broker.namespace import Namespace, offer
from turnfleet_broker.runtime.serve import serve
from turnfleet_worker.model.governor import RateLimit

AGENT, MODEL = "bench", "claude-sonnet-5-6"
APP = "benchmarks.app:app"
COORDINATORS = 3


@dataclass
class Fleet:
    url: str
    folder: Path
    servers: list[Server]
    workers: Processes
    pids: dict[str, list[int]]

    def cpu_seconds(self) -> dict[str, float]:
        """So far, by role. The caller is this process, with the commands that it has run."""
        commands = resource.getrusage(resource.RUSAGE_CHILDREN)
        spent = {role: sum(map(cpu_seconds, pids)) for role, pids in self.pids.items()}
        return spent | {"caller": time.process_time() + commands.ru_utime + commands.ru_stime}


def cpu_seconds(pid: int) -> float:
    """By the clock of clock_getcpuclockid(3), since /proc counts in ticks of 10 ms. Linux only."""
    return time.clock_gettime(~pid << 3 | 2)


@contextlib.asynccontextmanager
async def fleet(api_url: str, *, shards: int = 1, fsync: str = "everysec") -> AsyncIterator[Fleet]:
    """`turnfleet worker` and `turnfleet tools` for benchmarks/app.py, with default settings."""
    flags = "--appendonly", "yes", "--appendfsync", fsync
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = stack.enter_context(Cluster(folder, shards, flags=flags) if shards > 1 else Server(folder, *flags))
        servers = store.nodes if shards > 1 else [store]
        for server in servers if shards > 1 else ():
            server.client.config_set("cluster-node-timeout", 15_000)  # Redis's default, in place of the tests'
        workers = stack.enter_context(Processes(APP, Settings(redis_url=store.url), api_url))
        first, second = await asyncio.gather(workers.coordinator(), workers.tool_worker())
        pids = {"Redis": [each.pid for each in servers], "coordinator": [first.pid], "tool worker": [second.pid]}
        yield Fleet(store.url, folder, servers, workers, pids)


@contextlib.contextmanager
def model(script: Script) -> Iterator[str]:
    """Yields its URL."""
    urls = multiprocessing.get_context("spawn").SimpleQueue()
    with processes(1, _serve_model, script, urls):
        yield urls.get()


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


async def _serve_model(script: Script, urls: "SimpleQueue[str]") -> None:
    async with ScriptedAPI(script, keep_requests=False) as api:
        gc.freeze()  # it stands in for a remote service, whose pauses are not ours
        urls.put(api.url)
        await asyncio.Event().wait()


def _run(main: Callable[..., Coroutine[Any, Any, None]], *args: object) -> None:
    uvloop.run(main(*args))
