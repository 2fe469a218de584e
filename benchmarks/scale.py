"""What a step costs Redis, how many one shard can therefore carry, and how evenly a Cluster shares them."""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from typing import NamedTuple

import uvloop

from benchmarks import app, report, rig
from turnfleet import Client

STEPS = 5
SHARDS = 3


class Load(NamedTuple):
    prompt: str
    conversations: int
    at_once: int


ALONE, SATURATED, LIVE = Load("steps", 20, 1), Load("steps", 300, 50), Load("live", 100, 100)


class Outcome(NamedTuple):
    steps_per_second: float
    redis_ms: list[float]
    """CPU for each step of the whole fleet, by shard."""


async def carry(load: Load, client: Client, fleet: rig.Fleet) -> Outcome:
    left = iter(range(load.conversations))

    async def converse() -> None:
        for _ in left:
            turn = await client.send(rig.AGENT, f"{load.prompt} {STEPS}")
            *_, last = [event async for event in turn.events()]
            if (last.result.status, last.result.steps) != ("completed", STEPS):
                sys.exit(f"a turn went wrong: {last.result}")

    before, began = [rig.cpu_seconds(server.pid) for server in fleet.servers], time.monotonic()
    await asyncio.gather(*(converse() for _ in range(load.at_once)))
    steps, after = load.conversations * STEPS, [rig.cpu_seconds(server.pid) for server in fleet.servers]
    spent = [1000 * (end - start) / steps for start, end in zip(before, after, strict=True)]
    return Outcome(steps / (time.monotonic() - began), spent)


async def measure(api_url: str, shards: int, fsync: str) -> dict[str, str]:
    async with rig.fleet(api_url, shards=shards, fsync=fsync) as fleet, Client(fleet.url) as client:
        await carry(SATURATED._replace(conversations=50), client, fleet)  # to warm up
        alone, saturated, live = [await carry(load, client, fleet) for load in (ALONE, SATURATED, LIVE)]
        keys = [server.client.dbsize() for server in fleet.servers]
    return {
        "Redis CPU per step, ms": f"{sum(saturated.redis_ms):.2f}",
        "The same with paced replies, ms": f"{sum(live.redis_ms):.2f}",
        "Steps a second that would fill the busiest shard's core": f"{1000 / max(saturated.redis_ms):,.0f}",
        "The same with paced replies": f"{1000 / max(live.redis_ms):,.0f}",
        "Steps a second reached, with everything on this machine": f"{saturated.steps_per_second:,.0f}",
        "Time per step of a lone conversation, ms": f"{1000 / alone.steps_per_second:.1f}",
        "Each shard's share of the CPU, %": shares(saturated.redis_ms),
        "Each shard's share of the keys, %": shares(keys),
    }


def shares(parts: list[float]) -> str:
    return ", ".join(f"{100 * part / sum(parts):.0f}" for part in parts)


def fsync_ms() -> float:
    times = []
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(50):
            file.write(bytes(4096))
            began = time.monotonic()
            os.fdatasync(file.fileno())
            times.append(1000 * (time.monotonic() - began))
    return statistics.median(times)


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the table into docs/performance.md")
    args, columns = parser.parse_args(), {}
    with rig.model(app.script) as api_url:
        for shards in 1, SHARDS:
            for fsync in "everysec", "always":
                print(title := f"{f'{shards} shards' if shards > 1 else 'One server'}, `{fsync}`", file=sys.stderr)
                columns[title] = await measure(api_url, shards, fsync)
    rows = [[figure, *(column[figure] for column in columns.values())] for figure in columns[title]]
    setting = f"On {report.machine()}. A sync of 4 KB to its disk takes {fsync_ms():.2f} ms."
    print(text := f"{setting}\n\n{report.table([['', *columns], *rows])}")
    if args.write:
        report.write_section("scale", text)


if __name__ == "__main__":
    uvloop.run(main())
