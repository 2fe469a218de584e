import asyncio
import time

import pytest

from tests.model.support import app, endless, goes_on, hear, listen, look, looking, quick
from tests.support.fleet import call, first, log_of, until
from turnfleet.testing import Cut, Fault, Pause, RawEvent, Reply, Thinking
from turnfleet_broker.records import Transition

PASSING = {
    "429": Fault(429, headers={"retry-after-ms": "1"}),
    "429 for ramping up": Fault(429, error_code="ramp_limit_exceeded", headers={"retry-after-ms": "1"}),
    "500": Fault(500),
    "502": Fault(502),
    "529": Fault(529),
    "error event": Reply(Thinking("Hm."), "Half an ans", Fault(529)),
    "no message_stop": Reply("Half an ans", Cut()),
    "broken connection": Reply("Half an ans", Cut(clean=False)),
    "malformed event": Reply("Half an ans", RawEvent("content_block_start", index=1, content_block={})),
}
FINAL = {
    "401": (Fault(401), "authentication_error: Invalid API key"),
    "402": (Fault(402), "billing_error"),
    "403": (Fault(403), "permission_error"),
    "404": (Fault(404), "not_found_error"),
    "the tier's cap": (Fault(429, message="Capped", error_code="enforced_spend_limit_reached"), "Capped"),
    "one's own cap": (Fault(400, message="You have reached your specified API usage limits"), "usage limits"),
    "x-should-retry": (Fault(500, headers={"x-should-retry": "false"}), "api_error"),
    "billing, mid-stream": (Reply("Half an ans", Fault(402)), "billing_error"),
}


@pytest.mark.parametrize("fault", PASSING.values(), ids=PASSING)
async def test_a_passing_fault_is_retried_and_listeners_see_only_a_status_and_a_discard(fleet, fault):
    running = await fleet(app(), [fault, "The answer."])

    heard = await listen(running)

    assert (heard.result.status, heard.result.text, heard.result.steps) == ("completed", "The answer.", 1)
    assert (heard.codes, heard.discards, heard.text) == (["retry"], 1, "The answer.")
    assert running.api.requests[0].raw == running.api.requests[1].raw


@pytest.mark.parametrize(("fault", "cause"), FINAL.values(), ids=FINAL)
async def test_a_final_fault_fails_the_turn_at_once_with_its_cause(fleet, fault, cause):
    running = await fleet(app(), [fault])

    heard = await listen(running, "My question")

    assert (heard.result.status, heard.codes, heard.text, running.api.served) == ("failed", [], "", 1)
    assert cause in heard.result.reason
    assert (await goes_on(running)).first_prompt == "My question"


@pytest.mark.parametrize("retries", [0, 3])
async def test_retries_are_bounded_and_the_sdk_adds_none(fleet, retries):
    running = await fleet(app(options=quick(max_retries=retries)), lambda _: Fault(500))

    heard = await listen(running)

    assert heard.ending == ("failed", "api_error: Internal server error")
    assert (heard.codes, running.api.served) == (["retry"] * retries, retries + 1)
    await goes_on(running)


async def test_only_faults_in_a_row_count(fleet):
    running = await fleet(app(look, options=quick(max_retries=1)), [Fault(500), looking(), Fault(500), "Done."])

    heard = await listen(running)

    assert (heard.result.status, heard.codes) == ("completed", ["retry"] * 2)


async def test_the_delay_doubles_up_to_a_ceiling_with_jitter(fleet):
    running = await fleet(app(options=quick(retry_delay=0.002)), [*[Fault(500)] * 9, "Done."])

    await listen(running)

    delays = [transition.delay for transition in await log_of(running, kind=Transition)]
    ceilings = [0.002 * factor for factor in (1, 2, 4, 8, 16, 32, 64, 64, 64)]
    assert all(most / 2 <= delay <= most for delay, most in zip(delays, ceilings, strict=True)), delays
    assert len({delay / most for delay, most in zip(delays, ceilings, strict=True)}) > 1


async def test_retry_after_is_obeyed(fleet):
    times = []

    def script(request):
        times.append(time.monotonic())
        return Fault(529, headers={"retry-after": "0.2"}) if len(times) == 1 else "Done."

    assert (await listen(await fleet(app(), script))).result.status == "completed"
    assert times[1] - times[0] >= 0.2


async def test_a_long_wait_gives_up_its_slot_and_can_be_cancelled(fleet, monkeypatch):
    monkeypatch.setattr("turnfleet_worker.driver.LINGER_SECONDS", 0)
    running = await fleet(app(), [Fault(529, headers={"retry-after": "600"})])
    turn = await running.client.send("a", "hi", conversation="c")
    await first(turn, "status", code="retry")
    await until(lambda: not running.coordinators[0].leases)

    await turn.cancel()

    assert ((await turn.result()).status, running.api.served) == ("cancelled", 1)
    await goes_on(running)


@pytest.mark.parametrize("began", [True, False], ids=["mid-stream", "before the headers"])
async def test_a_silent_stream_is_closed_and_retried(fleet, began):
    async def script(request):
        if running.api.served > 1:
            return "Done."
        return endless("Half an ans") if began else await asyncio.Future()

    running = await fleet(app(options=quick(stall_timeout=0.2)), script)

    heard = await listen(running)

    assert (heard.result.status, heard.text) == ("completed", "Done.")
    assert "sent nothing for 0.2 s" in next(event.message for event in heard.events if event.type == "status")
    await until(lambda: running.api.open_streams == 0)


async def test_pings_count_as_life(fleet):
    running = await fleet(app(options=quick(stall_timeout=0.6)), [Reply(Pause(0.7, ping_every=0.05), "Done.")])

    heard = await listen(running)

    assert (heard.result.text, heard.codes) == ("Done.", [])


async def test_a_stream_of_nothing_but_pings_ends_at_the_step_timeout(fleet):
    options = quick(step_timeout=0.1, max_retries=0)
    running = await fleet(app(options=options), [Reply(Pause(600, ping_every=0.02))])

    assert (await listen(running)).ending == ("failed", "the reply took more than 0.1 s")


async def test_a_discarded_reply_has_its_reads_cancelled_and_its_writes_never_start(fleet, bench):
    fail = asyncio.Event()
    broken = Reply(call("read", "r", held=True), call("write", "w"), fail, Fault(529))
    running = await fleet(app(bench.tool("read", read_only=True), bench.tool("write")), [broken, "Done."])
    turn = await running.client.send("a", "hi", conversation="c")
    await bench.reached("+r")

    fail.set()

    assert (await hear(turn)).result.status == "completed"
    await bench.reached("!r")
    assert bench.trace == ["+r", "!r"]
    assert len(running.api.requests[1].messages) == 1
