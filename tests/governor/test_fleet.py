"""Through real coordinators, and an API that enforces its limits."""

import asyncio

from tests.support.fleet import app, until
from turnfleet.testing.api import RateLimits, Reply, ScriptedAPI


async def send_many(client, count, text, **options):
    return await asyncio.gather(*(client.send("a", text, **options) for _ in range(count)))


async def test_behind_5000_turns_another_tenant_gets_the_next_slot(fleet):
    ends = []

    def script(request):
        ends.append(asyncio.Event())
        return Reply("Done.", ends[-1])

    running = await fleet(app(), script, coordinators=0, tool_workers=0)
    await running.add_coordinator(concurrency=4)
    await send_many(running.client.for_tenant("busy"), 5000, "busy")
    await until(lambda: len(ends) == 4)
    await running.client.for_tenant("quiet").send("a", "quiet")
    ends[0].set()
    await until(lambda: len(ends) == 5)
    assert [request.prompt for request in running.api.requests] == ["busy"] * 4 + ["quiet"]


async def test_an_interactive_turn_runs_while_background_turns_hold_all_they_may(fleet):
    never = asyncio.Event()
    running = await fleet(app(), lambda r: Reply(never) if r.prompt == "later" else "Now.", coordinators=0)
    await running.add_coordinator(concurrency=8)
    await send_many(running.client, 50, "later", priority="background")
    await until(lambda: running.api.served == 6)
    assert (await (await running.client.send("a", "now")).result()).text == "Now."
    assert running.api.served == 7


async def test_a_cold_fleet_with_a_backlog_learns_the_limit_without_a_429(fleet):
    api = ScriptedAPI(lambda _: "Done.", rate_limits=RateLimits(requests=200))
    running = await fleet(app(), api, coordinators=3, tool_workers=0)
    await send_many(running.client, 300, "hi")
    await until(lambda: api.served > 200)
    assert api.throttled == 0
