"""A turn in a conversation of 10,000 steps, against one of 100: `python -m benchmarks.resume`.

The target is at most twice as long, from `send` to the result, both on a coordinator that has the conversation in
memory and on one that has never seen it. All is in one process, with default settings. The model only counts bytes:
the scripted API would spend more time on checking a long request than turnfleet does on all the rest.
"""

import asyncio
import secrets
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import msgspec
import uvloop
from aiohttp import web

from benchmarks import rig
from benchmarks.context import look, prose, verdict
from turnfleet import Agent, App, Client, Settings
from turnfleet_broker.runtime.role import Role

SHORT, LONG = 100, 10_000
STEPS_PER_TURN = 20
RESULT_BYTES = (2048, 100)
TARGET = 2
SAMPLES = 25

app = App([Agent(rig.AGENT, model=rig.MODEL, tools=[look])])


class Model:
    """Makes `calls_left` calls, one a step, and then answers."""

    def __init__(self, result_bytes: int) -> None:
        self._result_bytes = result_bytes
        self.calls_left = self.last_bytes = 0

    async def answer(self, request: web.Request) -> web.Response:
        size, block, stop_reason = len(await request.content.read()), {"type": "text", "text": "Done."}, "end_turn"
        if request.headers["turnfleet-purpose"] == "summary":
            block["text"] = prose(4000, 0)
        elif self.calls_left:
            self.calls_left -= 1
            block, stop_reason = _call(self._result_bytes), "tool_use"
        else:
            self.last_bytes = size
        events = [
            {"type": "message_start", "message": {"usage": {"input_tokens": size // 4}}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 20}},
            {"type": "message_stop"},
        ]
        body = b"".join(b"data: %b\n\n" % msgspec.json.encode(event) for event in events)
        return web.Response(body=body, content_type="text/event-stream")

    @asynccontextmanager
    async def served(self) -> AsyncIterator[str]:
        server = web.Application()
        server.router.add_post("/v1/messages", self.answer)
        await (runner := web.AppRunner(server, access_log=None)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()


def _call(size: int) -> dict[str, Any]:
    arguments = {"number": secrets.randbits(32), "size": size}
    return {"type": "tool_use", "id": f"toolu_{secrets.token_hex(12)}", "name": "look", "input": arguments}


@asynccontextmanager
async def running(role: Role[Any]) -> AsyncIterator[None]:
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(role.run())
        await role.started.wait()
        yield
        role.drain()


async def measure(redis_url: str, result_bytes: int) -> None:
    settings, model = Settings(redis_url=redis_url), Model(result_bytes)

    async def turn(conversation: object, steps: int = 1) -> float:
        model.calls_left, began = steps - 1, time.perf_counter()
        result = await (await client.send(rig.AGENT, "Go on.", conversation=str(conversation))).result()
        if (result.status, result.steps) != ("completed", steps):
            raise SystemExit(f"{result}")
        return (time.perf_counter() - began) * 1000

    async with model.served() as url, Client(redis_url) as client, running(app.tool_worker(settings)):
        async with running(app.coordinator(settings, api_url=url, api_key="any")):
            for steps in (SHORT, LONG):
                for _ in range(steps // STEPS_PER_TURN):
                    await turn(steps, STEPS_PER_TURN)

        # The long one's history swells and is compacted, so it goes on between the samples, through several cycles.
        found: dict[tuple[str, int], list[float]] = {}
        for _ in range(SAMPLES):
            async with running(app.coordinator(settings, api_url=url, api_key="any")):
                await turn(secrets.token_hex(4))  # opens the connections
                for case in ("fresh coordinator", "in memory"):
                    for steps in (SHORT, LONG):
                        found.setdefault((case, steps), []).append(await turn(steps))
                        found.setdefault(("bytes", steps), []).append(model.last_bytes)
                await turn(LONG, STEPS_PER_TURN)

    short, long = (statistics.median(found["bytes", steps]) / 1000 for steps in (SHORT, LONG))
    print(f"Results of {result_bytes} bytes, medians of {SAMPLES}; requests of {long:.0f} kB against {short:.0f} kB")
    for case in ("in memory", "fresh coordinator"):
        short, long = (statistics.median(found[case, steps]) for steps in (SHORT, LONG))
        ratio = long / short
        print(f"  {case}: {long:.1f} ms against {short:.1f} ms, or {ratio:.2f}x ({verdict(ratio <= TARGET)})")


if __name__ == "__main__":
    for size in RESULT_BYTES:
        with rig.redis() as url:
            uvloop.run(measure(url, size))
