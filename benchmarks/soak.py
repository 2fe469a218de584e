"""Run many turns on real processes, then leave many conversations idle, and say whether anything grew."""

import argparse
import asyncio
import itertools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

import psutil

from benchmarks.report import table
from tests.support.processes import Processes
from tests.support.servers import Server
from turnfleet import Client, Settings
from turnfleet.testing import Call, Reply, Request, ScriptedAPI

ROLES = ("coordinator", "tool worker")
MIB = 1 << 20
SAMPLES = 20
TURNS_PER_CONVERSATION = 5
WARM_UP_TURNS = 2000
"""Enough to fill the coordinator's cache of recent conversations, which is bounded."""
TIMED_TURNS = 300


def model(request: Request) -> Reply:
    if request.prompt == "work" and request.step == 0:
        return Reply("Let me look.", Call("look_up", {"order": "A17"}), Call("annotate", {"order": "A17"}))
    return Reply("It has shipped, and should be with you tomorrow.")


class Check(NamedTuple):
    """Holds if `after` is at most `before` plus a share of it, or plus a fixed allowance for noise."""

    title: str
    before: float
    after: float
    share: float = 0
    noise: float = 0

    @property
    def limit(self) -> float:
        return self.before + max(self.before * self.share, self.noise)

    @property
    def holds(self) -> bool:
        return self.after <= self.limit

    def row(self) -> list[str]:
        return [self.title, *map(figure, (self.before, self.after, self.limit)), "ok" if self.holds else "GREW"]


class Rig:
    """Redis, a coordinator and a tool worker at default settings. The model and the client run in this process."""

    def __init__(self, server: Server, client: Client, pids: Iterable[int], concurrency: int) -> None:
        self.redis, self.client, self.concurrency = server.client, client, concurrency
        self.workers = dict(zip(ROLES, map(psutil.Process, pids), strict=True))
        self.everyone = self.workers | {"Redis": psutil.Process(server.pid)}

    async def turn(self, prompt: str, conversation: str | None = None, retention: float | None = None) -> None:
        turn = await self.client.send("support", prompt, conversation=conversation, retention=retention)
        async for event in turn.events():
            if event.type == "result" and event.result.status != "completed":
                raise RuntimeError(f"a turn did not complete: {event.result}")

    async def repeat(self, job: Callable[[int], Awaitable[None]], times: int) -> None:
        numbers = iter(range(times))

        async def caller() -> None:
            for number in numbers:
                await job(number)

        await asyncio.gather(*(caller() for _ in range(self.concurrency)))

    def memory(self) -> dict[str, float]:
        return {f"{role}, MiB": process.memory_info().rss / MIB for role, process in self.workers.items()}

    def redis_memory(self) -> float:
        return float(self.redis.info("memory")["used_memory"] / MIB)

    async def idle_cpu(self, seconds: float) -> dict[str, float]:
        def used() -> list[float]:
            return [sum(process.cpu_times()[:2]) for process in self.everyone.values()]

        before = used()
        await asyncio.sleep(seconds)
        spent = zip(self.everyone, before, used(), strict=True)
        return {f"{name}, % of a core": 100 * (end - start) / seconds for name, start, end in spent}

    async def latency(self) -> float:
        """Of a new turn with two steps and two calls, in ms."""
        times = []
        for _ in range(TIMED_TURNS):
            began = time.perf_counter()
            await self.turn("work")
            times.append(1000 * (time.perf_counter() - began))
        return statistics.median(times)


@asynccontextmanager
async def new_rig(concurrency: int) -> AsyncIterator[Rig]:
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        settings = Settings(redis_url=server.url)
        async with (
            ScriptedAPI(model, keep_requests=False) as api,
            Client(settings.redis_url, namespace=settings.namespace) as client,
        ):
            with Processes("benchmarks.soak_app:app", settings, api.url) as processes:
                workers = await asyncio.gather(processes.coordinator(), processes.tool_worker())
                yield Rig(server, client, (worker.pid for worker in workers), concurrency)


async def soak(rig: Rig, turns: int, retention: float) -> list[Check]:
    samples: list[dict[str, float]] = []
    finished, began = itertools.count(1), time.monotonic()

    async def converse(number: int) -> None:
        for _ in range(min(TURNS_PER_CONVERSATION, turns - number * TURNS_PER_CONVERSATION)):
            await rig.turn("work", f"c{number}", retention)
            if (count := next(finished)) % (turns // SAMPLES) == 0:
                print(f"soak: {count:,} of {turns:,} turns", file=sys.stderr)
                samples.append({"turns": count, "seconds": time.monotonic() - began, **sample(rig)})

    await rig.repeat(converse, -(-turns // TURNS_PER_CONVERSATION))
    print(f"\n## {turns:,} turns, {rig.concurrency} at a time, with a retention of {retention:g} s\n")
    print(table([list(samples[0]), *([*map(figure, each.values())] for each in samples)]))

    def check(name: str, share: float = 0, noise: float = 0) -> Check:
        """The last quarter against the second: the first is the warm-up."""
        values, quarter = [each[name] for each in samples], len(samples) // 4
        second, last = values[quarter : 2 * quarter], values[-quarter:]
        return Check(f"soak: {name}", statistics.median(second), statistics.median(last), share, noise)

    return [
        *(check(name, share=0.05) for name in rig.memory()),
        # The coordinator keeps as many connections to the model as it has lately had requests at once.
        *(check(f"{role}, open files", noise=rig.concurrency / 2 if role == "coordinator" else 0) for role in ROLES),
        check("Redis connections"),
        check("Redis, MiB", share=0.5),  # it holds the last few seconds' conversations, so it follows the pace
    ]


def sample(rig: Rig) -> dict[str, float]:
    return {
        **rig.memory(),
        **{f"{role}, open files": process.num_fds() for role, process in rig.workers.items()},
        "Redis connections": rig.redis.info("clients")["connected_clients"],
        "Redis, MiB": rig.redis_memory(),
    }


async def idle(rig: Rig, conversations: int, seconds: float) -> list[Check]:
    async def leave_idle(number: int) -> None:
        await rig.turn("hello")
        if (number + 1) % 10_000 == 0:
            print(f"idle: {number + 1:,} of {conversations:,} conversations", file=sys.stderr)

    await rig.repeat(lambda _: rig.turn("work"), WARM_UP_TURNS)
    latency, cpu, memory, stored = await rig.latency(), await rig.idle_cpu(seconds), rig.memory(), rig.redis_memory()
    await rig.repeat(leave_idle, conversations)
    each = (rig.redis_memory() - stored) * 1024 / conversations
    print(f"\n## {conversations:,} idle conversations\n\nEach has one short turn, and takes {each:.1f} KiB of Redis.")
    return [
        Check("idle: a new turn's median latency, ms", latency, await rig.latency(), share=0.25),
        *(Check(f"idle: {name}", cpu[name], now, noise=0.5) for name, now in (await rig.idle_cpu(seconds)).items()),
        *(Check(f"idle: {name}", memory[name], now, share=0.05) for name, now in rig.memory().items()),
    ]


def figure(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    add = parser.add_argument
    add("--turns", type=int, default=100_000, help="turns of two steps and two calls; 0 skips this part (100,000)")
    add("--idle", type=int, default=100_000, help="conversations to leave idle; 0 skips this part (100,000)")
    add("--concurrency", type=int, default=50, help="turns under way at once (50)")
    add("--retention", type=float, default=5, help="seconds for which the soak's conversations are kept (5)")
    add("--watch", type=float, default=20, help="seconds over which idle CPU is measured (20)")
    args = parser.parse_args()
    if args.turns and args.turns < SAMPLES:
        parser.error(f"--turns must be 0, or at least {SAMPLES}")
    if args.idle < 0 or not (args.turns or args.idle):
        parser.error("--turns or --idle must be positive, and neither negative")
    if min(args.concurrency, args.retention, args.watch) <= 0:
        parser.error("--concurrency, --retention and --watch must be positive")
    return args


def report(checks: Sequence[Check]) -> bool:
    print(f"\n## Verdict, on {os.cpu_count()} cores\n")
    print("For the soak, before and after are the medians of its second and its last quarter.\n")
    print(table([["Figure", "Before", "After", "Limit", ""], *(check.row() for check in checks)]))
    grown = [check.title for check in checks if not check.holds]
    print(f"\nFAILED: {'; '.join(grown)}" if grown else "\nPASSED: nothing grew.")
    return not grown


async def main(args: argparse.Namespace) -> bool:
    checks = []
    if args.turns:
        async with new_rig(args.concurrency) as rig:
            checks += await soak(rig, args.turns, args.retention)
    if args.idle:
        async with new_rig(args.concurrency) as rig:
            checks += await idle(rig, args.idle, args.watch)
    return report(checks)


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main(parse_arguments())) else 1)
