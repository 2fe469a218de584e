"""How soon a failure in one tool-worker process interrupts a sibling in another: `python -m benchmarks.abort`.

The targets are 100 ms, and one heartbeat when pub/sub is dropped. Both workers reach Redis through the tests' proxy.
"""

import asyncio
import os
import random
import statistics
import tempfile
import time
from contextlib import aclosing
from pathlib import Path

from tests.support.fleet import MODEL, until
from tests.support.processes import Processes
from tests.support.proxy import Proxy
from tests.support.servers import Server
from turnfleet import Agent, App, Client, ToolContext, ToolError, Turn, tool
from turnfleet.testing import Answer, Call, Fleet, Reply, Request


def note_time(ctx: ToolContext, name: str) -> None:
    """The monotonic clock is the same for all processes of a machine."""
    Path(ctx.context["folder"], name).write_text(f"{time.monotonic()}")


@tool(read_only=True)
async def watch(ctx: ToolContext) -> None:
    ctx.progress(str(os.getpid()))
    try:
        await asyncio.Event().wait()
    finally:
        note_time(ctx, "interrupted")


@tool(read_only=True, abort_siblings=True)
async def check(ctx: ToolContext) -> None:
    ctx.progress(str(os.getpid()))
    await until(Path(ctx.context["folder"], "fail").exists)
    note_time(ctx, "failed")
    raise ToolError("It is broken.")


app = App([Agent("bench", model=MODEL, tools=[watch, check])])


def script(request: Request) -> Answer:
    return "Done." if request.step else Reply(Call("watch"), Call("check"))


async def is_spread(turn: Turn) -> bool:
    async with aclosing(turn.events()) as events:
        pids = (event.text async for event in events if event.type == "tool_progress")
        return await anext(pids) != await anext(pids)


async def one_abort(client: Client, proxy: Proxy, folder: Path, muted_for: float) -> float | None:
    """Seconds from the failure to the interruption, or None if one worker took both calls."""
    turn = await client.send("bench", "Go", context={"folder": str(folder)})
    spread = await is_spread(turn)
    proxy.mute_pubsub(muted_for > 0)
    await asyncio.sleep(muted_for)
    (folder / "fail").touch()
    interrupted = folder / "interrupted"
    await until(lambda: interrupted.exists() and interrupted.read_text())
    proxy.mute_pubsub(False)
    await turn.result()
    return float(interrupted.read_text()) - float((folder / "failed").read_text()) if spread else None


async def main(scratch: str) -> None:
    with Server(scratch) as server, Proxy(server.port) as proxy:
        async with Fleet(app, script, redis_url=server.url, tool_workers=0) as fleet:
            with Processes("benchmarks.abort:app", fleet.settings, fleet.api.url) as processes:
                await asyncio.gather(*(processes.tool_worker(redis_url=proxy.url) for _ in range(2)))
                heartbeat = fleet.settings.heartbeat_seconds
                for name, rounds, muted, target in (("pub/sub", 100, False, 0.1), ("dropped", 12, True, heartbeat)):
                    found = []
                    for _ in range(rounds):
                        phase = random.uniform(0, heartbeat) if muted else 0  # fail anywhere between two beats
                        found.append(await one_abort(fleet.client, proxy, Path(tempfile.mkdtemp(dir=scratch)), phase))
                    ms = [seconds * 1000 for seconds in found if seconds is not None]
                    print(
                        f"{name}: median {statistics.median(ms):.1f} ms, worst {max(ms):.1f} ms"
                        f" (target {target * 1000:.0f} ms); {len(ms)} of {rounds} batches spread"
                    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(scratch))
