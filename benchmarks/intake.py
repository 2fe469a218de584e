"""What the intake's relay costs beside `Client.send`: in bulk, for one entry, and while idle. No turn is run.

python -m benchmarks.intake
"""

import asyncio
import secrets
import statistics
import time

import uvloop
from redis.asyncio import Redis

from benchmarks import rig
from turnfleet import Client, Settings
from turnfleet_broker.keys import intake_key
from turnfleet_broker.namespace import Namespace, offer
from turnfleet_broker.relay.chores import relays

BULK, SAMPLES, IDLE_SECONDS = 10_000, 200, 5


async def add(redis: Redis, stream: str, conversations: list[str]) -> None:
    async with redis.pipeline(transaction=False) as pipeline:
        for conversation in conversations:
            pipeline.xadd(stream, {"agent": rig.AGENT, "conversation": conversation, "input": "hello"})
        await pipeline.execute()


async def drained(redis: Redis, stream: str, *, down_to: int = 0, pause: float = 0.01) -> float:
    began = time.monotonic()
    while await redis.xlen(stream) > down_to:
        await asyncio.sleep(pause)
    return time.monotonic() - began


def fresh(count: int) -> list[str]:
    return [secrets.token_hex(8) for _ in range(count)]


async def main(url: str) -> None:
    namespace = await Namespace.open(settings := Settings(redis_url=url))
    await namespace.announce([offer("agent", rig.AGENT)])
    stream = intake_key(settings.namespace)
    async with Client(url) as client, Redis.from_url(url, protocol=2) as redis, asyncio.TaskGroup() as group:
        began = time.monotonic()
        await rig.enqueue(client, BULK, lambda _: "hello")
        sending = time.monotonic() - began

        await add(redis, stream, fresh(BULK))
        tasks = [group.create_task(each) for each in relays(namespace, frozenset())]
        relaying = await drained(redis, stream)
        print(f"bulk: {BULK / relaying:,.0f} entries/s, {sending / relaying:.2f} of Client.send's rate")

        waits = []
        for conversation in fresh(SAMPLES):
            await add(redis, stream, [conversation])
            waits.append(await drained(redis, stream, pause=0))
        print(f"one entry: median {statistics.median(waits) * 1000:.1f} ms until it is a turn and deleted")

        spent = time.process_time()
        await asyncio.sleep(IDLE_SECONDS)
        print(f"idle: {(time.process_time() - spent) / IDLE_SECONDS:.2%} of a core")

        await add(redis, stream, ["full"] * BULK + ["other"])
        passing = await drained(redis, stream, down_to=BULK - settings.max_queued_per_conversation)
        print(f"behind {BULK:,} entries of a full conversation: {passing * 1000:.0f} ms")
        for task in tasks:
            task.cancel()
    await namespace.close()


if __name__ == "__main__":
    with rig.redis() as redis_url:
        uvloop.run(main(redis_url))
