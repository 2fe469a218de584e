"""How much of a token limit three cold coordinators with a backlog use, and how many 429s they get.

python -m benchmarks.governor
"""

import asyncio
import dataclasses
import random
import sys
import time
from typing import NamedTuple

import uvloop

from benchmarks import rig
from turnfleet import Client, Settings, Usage
from turnfleet.testing.api import Pause, RateLimits, Reply, Request, ScriptedAPI
from turnfleet_broker.namespace import Namespace
from turnfleet_worker.model.governor import Governor, RateLimit

BACKLOG = 2000
LEAST_USE, MOST_REFUSED = 0.9, 0.01


class Case(NamedTuple):
    name: str
    kind: str
    limit: int
    period: float
    configured: bool
    seconds: float


CASES = [
    Case("input, configured", "input_tokens", 150_000, 3, configured=True, seconds=10),
    Case("output, configured", "output_tokens", 30_000, 3, configured=True, seconds=10),
    Case("input, from headers", "input_tokens", 600_000, 60, configured=False, seconds=24),
    Case("output, from headers", "output_tokens", 120_000, 60, configured=False, seconds=24),
]


def prompt(number: int) -> str:
    """200 to 1,800 tokens, none of them cached."""
    return f"{number:04}" + "word" * random.Random(number).randrange(200, 1800)


async def saturate(case: Case) -> bool:
    used: list[tuple[float, int]] = []
    asked, sizes = asyncio.Event(), random.Random(0)

    def script(request: Request) -> Reply:
        output = sizes.randrange(40, 360)
        tokens = request.usage["input_tokens"] + request.usage["cache_creation_input_tokens"]
        used.append((time.monotonic(), tokens if case.kind == "input_tokens" else output))
        asked.set()
        return Reply(Pause(0.3), "Done.", usage={"output_tokens": output})

    enforced = RateLimits(**{case.kind: case.limit}, period=case.period)
    limits = {rig.MODEL: RateLimit(**dataclasses.asdict(enforced))} if case.configured else {}
    with rig.redis() as url:
        await rig.register_agent(url)
        async with ScriptedAPI(script, rate_limits=enforced, keep_requests=False) as api, Client(url) as client:
            await rig.enqueue(client, BACKLOG, prompt)
            with rig.processes(rig.COORDINATORS, rig.coordinator, url, api.url, limits):
                await asyncio.wait_for(asked.wait(), 60)
                await asyncio.sleep(case.seconds)

    began, gain = used[0][0], case.limit * case.seconds / case.period

    def tokens_from(second: float) -> int:
        return sum(tokens for at, tokens in used if second <= at - began < case.seconds)

    # The bucket starts full. In the second half, only what it gains is there to be used.
    whole, steady = tokens_from(0) / (case.limit + gain), tokens_from(case.seconds / 2) / (gain / 2)
    requests = api.served + api.throttled
    print(
        f"{case.name:21} used {whole:6.1%} of the limit ({steady:6.1%} in the second half); "
        f"{api.throttled} of {requests} requests got a 429"
    )
    return min(whole, steady) >= LEAST_USE and api.throttled / requests < MOST_REFUSED


async def far_from_the_limit(steps: int = 20_000) -> bool:
    headers = {
        f"anthropic-ratelimit-{kind}-{field}": "1000000000"
        for kind in ("requests", "input-tokens", "output-tokens")
        for field in ("limit", "remaining")
    }
    usage, loop = Usage(1000, 200), asyncio.get_running_loop()
    with rig.redis() as url:
        namespace = await Namespace.open(Settings(redis_url=url))
        governor = Governor(namespace, {})
        chore = asyncio.create_task(governor.run())
        (await governor.admit(rig.MODEL, 1000, "t", False)).answered(200, headers)
        await asyncio.sleep(0.2)
        loop_turned = asyncio.Event()
        loop.call_soon(loop_turned.set)
        began = time.process_time()
        permits = [await governor.admit(rig.MODEL, 1000, "t", False) for _ in range(steps)]
        admitted, waited = time.process_time(), loop_turned.is_set()
        for permit in permits:
            permit.answered(200, headers)
            permit.settle(usage)
        ended = time.process_time()
        chore.cancel()
        await asyncio.wait([chore])
        await namespace.close()
    print(
        f"{'far from the limit':21} {'some' if waited else 'none'} of {steps} steps waited; CPU per step: "
        f"{(admitted - began) / steps * 1e6:.1f} us to admit, {(ended - admitted) / steps * 1e6:.1f} us afterwards"
    )
    return not waited


async def main() -> bool:
    passed = all([await far_from_the_limit(), *[await saturate(case) for case in CASES]])
    print(f"{'PASS' if passed else 'FAIL'}: wanted {LEAST_USE:.0%} of the limit, and under {MOST_REFUSED:.0%} of 429s")
    return passed


if __name__ == "__main__":
    sys.exit(not uvloop.run(main()))
