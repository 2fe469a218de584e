"""Each role's memory and CPU, idle and at work: what the requests and limits in k8s/ come from.

`jobs` runs from .venv-jobs, which `make test-jobs` makes. Linux only.
"""

import asyncio
import base64
import contextlib
import os
import re
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp
import uvloop
from aiohttp import web

from benchmarks import rig
from benchmarks.app import look, prose
from tests.support.fleet import until
from tests.support.processes import ROOT, Process
from tests.support.servers import Server
from turnfleet import Agent, App, Webhook
from turnfleet.testing.api import Answer, Call, Pause, Reply, Request
from turnfleet_broker.embedded import LOOPBACK

PACED, WITH_TOOLS, STREAMS = 100, 200, 2000
SLOTS, HISTORY_BYTES = 500, 400_000
IDLE_SECONDS = 10

app = App(
    [Agent(rig.AGENT, model=rig.MODEL, tools=[look])],
    webhooks=[Webhook("results", os.getenv("RECEIVER", f"http://{LOOPBACK}"), secret_env="WEBHOOK_SECRET")],
)


def script(request: Request) -> Answer:
    if request.prompt == "paced":
        return Reply(prose(2400), chunk=12, delay=0.025)
    if request.prompt == "tools":
        return Reply(prose(720), *[Call("look", {"size": 1024})] * 3 * (request.step < 4), chunk=12)
    return Reply(Pause(30), "Done.")  # long enough for every slot to fill


class Jobs(Process):
    def __init__(self, arguments: list[str], env: dict[str, str]) -> None:
        super().__init__(arguments, env)
        self._command[0] = str(ROOT / ".venv-jobs/bin/python")


@contextlib.asynccontextmanager
async def measured(pids: dict[str, int], what: str, per: int, unit: str) -> AsyncIterator[None]:
    before = {role: rig.cpu_seconds(pid) for role, pid in pids.items()}
    yield
    print(f"\n{what}")
    for role, pid in pids.items():
        peak = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024
        print(f"  {role:8} {peak:5.0f} MiB so far  {(rig.cpu_seconds(pid) - before[role]) * 1000 / per:6.2f} ms {unit}")


async def main() -> None:
    sent, delivered = 0, 0

    async def receive(_: web.BaseRequest) -> web.Response:
        nonlocal delivered
        delivered += 1
        return web.Response()

    async def turn(conversation: str, text: str, delay: float) -> None:
        await asyncio.sleep(delay)
        body, events = {"agent": rig.AGENT, "input": text}, {"Accept": "text/event-stream"}
        async with http.post(f"/v1/conversations/{conversation}/turns", json=body, headers=events) as response:
            assert b'"completed"' in (answer := await response.read()), answer[-500:]

    async def turns(name: str, count: int, text: str, apart: float = 0) -> None:
        nonlocal sent
        sent += count
        await asyncio.gather(*(turn(f"{name}-{n}", text, n * apart) for n in range(count)))
        await until(lambda: delivered >= sent, timeout=120)

    async with contextlib.AsyncExitStack() as stack:
        receiver = web.ServerRunner(web.Server(receive))
        await receiver.setup()
        stack.push_async_callback(receiver.cleanup)
        await web.TCPSite(receiver, LOOPBACK, 0).start()
        redis = stack.enter_context(Server(stack.enter_context(tempfile.TemporaryDirectory()), durable=True))
        env = {
            "TURNFLEET_REDIS_URL": redis.url,
            "TURNFLEET_METRICS_PORT": "0",
            "TURNFLEET_HTTP_PORT": "0",
            "ANTHROPIC_BASE_URL": stack.enter_context(rig.model(script)),
            "ANTHROPIC_API_KEY": "scripted",
            "RECEIVER": f"http://{LOOPBACK}:{receiver.addresses[0][1]}",
            "WEBHOOK_SECRET": f"whsec_{base64.b64encode(os.urandom(32)).decode()}",
        }
        roles = {
            role: stack.enter_context((Jobs if role == "jobs" else Process)([role, "benchmarks.footprint:app"], env))
            for role in ("worker", "tools", "gateway", "jobs")
        }
        for process in roles.values():
            await process.said("started")
        pids = {role: process.pid for role, process in roles.items()} | {"Redis": redis.pid}
        url = f"http://{LOOPBACK}:{(await roles['gateway'].said('listening'))['port']}"
        http = await stack.enter_async_context(aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)))

        async with measured(pids, "Idle", IDLE_SECONDS, "a second"):
            await asyncio.sleep(IDLE_SECONDS)
        async with measured(pids, f"{PACED} paced replies at once, streamed through the gateway", PACED, "a turn"):
            await turns("paced", PACED, "paced")
        async with measured(pids, f"{WITH_TOOLS} turns at once, of 12 calls each", WITH_TOOLS * 12, "a tool call"):
            await turns("tools", WITH_TOOLS, "tools")
        async with measured(pids, f"{STREAMS} open streams", STREAMS, "a stream"), contextlib.AsyncExitStack() as held:
            for n in range(STREAMS):
                stream = await held.enter_async_context(http.get(f"/v1/conversations/paced-{n % PACED}/events"))
                stream.raise_for_status()
        async with measured(pids, f"{SLOTS} turns at once, of {HISTORY_BYTES:,} bytes each", SLOTS, "a turn"):
            await turns("long", SLOTS, "a" * HISTORY_BYTES, apart=0.02)  # or the gateway would refuse some


if __name__ == "__main__":
    uvloop.run(main())
