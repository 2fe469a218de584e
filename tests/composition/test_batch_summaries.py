"""A small model says in one line what a reply's calls did, and nothing waits for it."""

import asyncio

from tests.composition.support import HAIKU, Crash, hanging, plays, seen
from tests.support.fleet import all_events, ask, call, first, until
from turnfleet import Hooks, ModelOptions
from turnfleet.testing import Fault, Reply

SUMMARISED = ModelOptions(batch_summary_model=HAIKU)
BATCH = Reply(call("read", "x"), call("write", "y"))


def with_summary(summary, *replies):
    steps = plays(hi=replies)
    return lambda request: summary if request.purpose == "summary" else steps(request)


def summaries(running):
    return [request for request in running.api.requests if request.purpose == "summary"]


async def test_there_are_none_unless_the_agent_asks(fleet, bench):
    running = await fleet(bench.app(), plays(hi=[BATCH]))
    await ask(running)
    assert [request.purpose for request in running.api.requests] == ["step", "step"]


async def test_listeners_get_one_line_and_the_turn_pays_for_it(fleet, bench):
    heard = asyncio.Event()
    line = Reply("Read x, wrote y.\nAnd more.", usage={"output_tokens": 50_000})
    running = await fleet(bench.app(options=SUMMARISED), with_summary(line, BATCH, Reply(heard, call("read", "z"))))
    turn = await running.client.send("a", "hi")
    assert (await first(turn, "status", code="batch_summary")).message == "Read x, wrote y."
    heard.set()

    assert (await turn.result()).usage.output_tokens > 50_000
    assert summaries(running)[0].model == HAIKU and "y done" in seen(summaries(running)[0])
    assert not any("wrote y" in seen(request) for request in running.api.requests)


async def test_a_summary_that_hangs_or_fails_holds_up_nothing(fleet, bench):
    for summary in (hanging(), Fault(400)):
        running = await fleet(bench.app(options=SUMMARISED), with_summary(summary, BATCH))
        assert (await ask(running)).text == "x done | y done"
        assert (await ask(running, "more")).status == "completed"


async def test_the_small_model_sees_only_what_the_guard_has_passed(fleet, bench):
    redacting = Hooks(after_tool=lambda ctx, use, output: "[redacted]")
    running = await fleet(bench.app(options=SUMMARISED, hooks=redacting), with_summary("Did it.", BATCH))
    await ask(running)
    await until(lambda: summaries(running))
    assert "[redacted]" in seen(summaries(running)[0]) and "x done" not in seen(summaries(running)[0])


async def test_a_takeover_loses_at_most_the_line_that_was_being_made(fleet, bench):
    heard = asyncio.Event()
    script = with_summary("Did it.", BATCH, Reply(call("read", "z")), Reply(heard, "Done."))
    crash = Crash(script, when=lambda request: request.first_prompt != "hi" or request.results)
    running = await fleet(bench.app(options=SUMMARISED), crash)
    turn = await running.client.send("a", "hi")
    await crash.happen(running, streams=2)
    await first(turn, "status", code="batch_summary")
    heard.set()
    assert (await all_events(turn))[-1].result.text == "Done."
