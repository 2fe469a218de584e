"""How many new turns a coordinator with 10 slots serves a second, before and while 10,000 approvals wait.

python -m benchmarks.approvals
"""

import asyncio
import statistics
import sys
import time

import uvloop

from benchmarks import rig
from turnfleet import Agent, App, Approval, Client, Settings, tool
from turnfleet.testing.api import Call, Reply, Request
from turnfleet_broker.runtime.serve import serve

APPROVALS, SLOTS = 10_000, 10
CALLERS = 3 * SLOTS
ROUNDS, ROUND_SECONDS = 5, 1.5
LEAST_SHARE = 0.9


@tool(approval=True)
async def refund(cents: int) -> None:
    """Never runs, as nobody answers."""


def script(request: Request) -> Reply:
    return Reply(Call("refund", {"cents": 100}) if request.prompt == "refund" else "Hello.")


async def coordinator(redis_url: str, api_url: str) -> None:
    app = App([Agent(rig.AGENT, model=rig.MODEL, tools=[refund])])
    await serve(app.coordinator(Settings(redis_url=redis_url), SLOTS, api_url, "any"), metrics_port=0)


async def turns_per_second(client: Client) -> float:
    began = time.monotonic()

    async def keep_asking() -> int:
        completed = 0
        while time.monotonic() - began < ROUND_SECONDS:
            turn = await client.send(rig.AGENT, "hi")
            completed += (await turn.result()).status == "completed"
        return completed

    return sum(await asyncio.gather(*(keep_asking() for _ in range(CALLERS)))) / (time.monotonic() - began)


async def measure(client: Client, name: str) -> float:
    rates = [await turns_per_second(client) for _ in range(ROUNDS)]
    print(f"{name:17} {statistics.median(rates):.0f} turns a second (median; {min(rates):.0f} to {max(rates):.0f})")
    return statistics.median(rates)


async def waiting(client: Client) -> list[Approval]:
    found: list[Approval] = []
    while page := await client.approvals(after=found[-1].cursor if found else ""):
        found += page
    return found


async def main() -> bool:
    with rig.redis() as url, rig.model(script) as api_url, rig.processes(1, coordinator, url, api_url):
        async with Client(url) as client:
            await (await client.send(rig.AGENT, "hi")).result()
            await turns_per_second(client)  # warm up
            before = await measure(client, "none waiting")

            await rig.enqueue(client, APPROVALS, lambda _: "refund")
            await (await client.send(rig.AGENT, "hi")).result()  # it queues behind them all
            share = await measure(client, f"{APPROVALS:,} waiting") / before

            began = time.monotonic()
            count = len(await waiting(client))
            print(f"listed {count:,} approvals in {time.monotonic() - began:.2f} s")

    passed = share >= LEAST_SHARE and count == APPROVALS
    print(f"{'PASS' if passed else 'FAIL'}: {share:.0%} of the speed without them; wanted at least {LEAST_SHARE:.0%}")
    return passed


if __name__ == "__main__":
    sys.exit(not uvloop.run(main()))
