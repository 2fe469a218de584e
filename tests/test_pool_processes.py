"""Two tool workers as real processes. `benchmarks/abort.py` has the timings."""

import asyncio
import os
from contextlib import aclosing
from pathlib import Path

import pytest

from tests.support.fleet import all_events, outcomes, until
from tests.support.fleet import app as app_with
from tests.support.processes import Processes
from tests.support.proxy import Proxy
from turnfleet import ToolContext, ToolError, tool
from turnfleet.testing import Call, Reply


@tool(read_only=True)
async def watch(ctx: ToolContext) -> None:
    ctx.progress(str(os.getpid()))
    try:
        await asyncio.Event().wait()
    finally:
        Path(ctx.context["folder"], f"{ctx.turn}.interrupted").touch()


@tool(read_only=True, abort_siblings=True)
async def check(ctx: ToolContext) -> None:
    ctx.progress(str(os.getpid()))
    await until(Path(ctx.context["folder"], f"{ctx.turn}.fail").exists)
    raise ToolError("It is broken.")


app = app_with(watch, check)


def script(request):
    return "Done." if request.step else Reply(Call("watch", id="toolu_watch"), Call("check", id="toolu_check"))


async def processes_of(turn):
    pids = {}
    async with aclosing(turn.events()) as events:
        async for event in events:
            if event.type == "tool_progress":
                pids[event.name] = int(event.text)
            if len(pids) == 2:
                break
    return set(pids.values())


async def spread_batch(client, folder, workers):
    """A turn with a call running on each worker. On a busy machine, one may be too slow to get its share."""
    for _ in range(20):
        turn = await client.send("a", "hi", context={"folder": str(folder)})
        if await processes_of(turn) == {worker.pid for worker in workers}:
            return turn
        await turn.cancel()
    raise AssertionError("no batch was spread over both workers")


@pytest.mark.parametrize(
    ("muted", "lease_seconds"),
    [(False, 3600), (True, 4)],  # with an hour's lease, no heartbeat comes to help
    ids=["by pub/sub", "by the heartbeat when pub/sub is dropped"],
)
async def test_a_batch_spreads_and_a_failure_on_one_worker_interrupts_its_sibling_on_the_other(
    fleet, real_redis, tmp_path, muted, lease_seconds
):
    running = await fleet(app, script, tool_workers=0, lease_seconds=lease_seconds)
    with Proxy(real_redis.port) as proxy, Processes(f"{__name__}:app", running.settings, running.api.url) as processes:
        workers = await asyncio.gather(*(processes.tool_worker(redis_url=proxy.url) for _ in range(2)))
        turn = await spread_batch(running.client, tmp_path, workers)
        proxy.mute_pubsub(muted)

        (tmp_path / f"{turn.id}.fail").touch()

        await until((tmp_path / f"{turn.id}.interrupted").exists)
        assert outcomes(await all_events(turn)) == {"watch": "interrupted", "check": "error"}
    assert (await turn.result()).text == "Done."
    assert running.api.rejected == []
