"""How much 50,000 queued background turns delay the first text of interactive ones, on three coordinators.

python -m benchmarks.fairness
"""

import asyncio
import gc
import multiprocessing
import statistics
import sys
import time
from multiprocessing.queues import SimpleQueue
from multiprocessing.sharedctypes import Synchronized

import uvloop

from benchmarks import rig
from turnfleet import Client
from turnfleet.testing.api import Pause, Reply, Request, ScriptedAPI

BACKLOG = 50_000
FIRST_TOKEN_SECONDS = 0.5
SAMPLES, PER_SECOND = 400, 20
MOST_RISE = 0.1


async def model(urls: "SimpleQueue[str]", background_steps: "Synchronized[int]") -> None:
    def script(request: Request) -> Reply:
        background_steps.value += request.prompt == "background"
        return Reply(Pause(FIRST_TOKEN_SECONDS), "word " * 32, delay=0.02)

    async with ScriptedAPI(script, keep_requests=False) as api:
        gc.freeze()  # it stands in for a remote service, whose pauses are not ours
        urls.put(api.url)
        await asyncio.Event().wait()


async def first_text(client: Client, after: float) -> float:
    await asyncio.sleep(after)
    began = time.monotonic()
    turn = await client.send(rig.AGENT, "interactive")
    arrivals = [time.monotonic() async for event in turn.events() if event.type == "text"]
    return arrivals[0] - began


async def measure(client: Client, name: str) -> float:
    seconds = await asyncio.gather(*(first_text(client, n / PER_SECOND) for n in range(SAMPLES)))
    p50, p95, p99 = (statistics.quantiles(seconds, n=100)[percent - 1] for percent in (50, 95, 99))
    print(f"{name:15} first text: p50 {p50 * 1000:.0f} ms, p95 {p95 * 1000:.0f} ms, p99 {p99 * 1000:.0f} ms")
    return p95


async def main() -> bool:
    context = multiprocessing.get_context("spawn")
    urls, background_steps = context.SimpleQueue(), context.Value("i", 0)
    with rig.redis() as url, rig.processes(1, model, urls, background_steps):
        await rig.register_agent(url)
        api_url = urls.get()

        async def run_fleet(name: str) -> float:
            with rig.processes(rig.COORDINATORS, rig.coordinator, url, api_url, {}):
                await first_text(client, 0)
                await asyncio.gather(*(first_text(client, n / PER_SECOND) for n in range(4 * PER_SECOND)))  # warm up
                began, before = time.monotonic(), background_steps.value
                p95 = await measure(client, name)
                if steps := background_steps.value - before:
                    print(f"{'':15} meanwhile, {steps / (time.monotonic() - began):.0f} background turns a second")
                return p95

        async with Client(url) as client:
            idle = await run_fleet("idle")
            await rig.enqueue(client, BACKLOG, lambda _: "background", priority="background")
            rise = await run_fleet("with a backlog") / idle - 1

    passed = rise < MOST_RISE and 0 < background_steps.value < BACKLOG
    print(
        f"{'PASS' if passed else 'FAIL'}: p95 rose by {rise:.1%}; wanted under {MOST_RISE:.0%}, with the backlog moving"
    )
    return passed


if __name__ == "__main__":
    sys.exit(not uvloop.run(main()))
