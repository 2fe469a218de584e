import asyncio

from tests.support.fleet import app, ask, log_of, until
from turnfleet import OutcomeUnknown, tool
from turnfleet.testing import Call, Reply
from turnfleet_broker.records import LateResult


async def test_a_write_that_cannot_tell_whether_it_happened_stops_the_writes_after_it(fleet):
    @tool
    async def charge() -> None:
        raise OutcomeUnknown("the bank hung up")

    running = await fleet(app(charge), [Reply(Call("charge"), Call("charge")), "done"])

    assert len((await ask(running)).unknown_calls) == 1
    lost, held_back = running.api.requests[1].results
    assert lost.text == "Had started; outcome unknown; it may still happen: the bank hung up."
    assert held_back.text.startswith("Did not run")


async def test_a_write_that_still_cannot_tell_after_its_timeout_is_not_said_to_have_failed(fleet):
    @tool(timeout=0.01)
    async def charge() -> None:
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            raise OutcomeUnknown("the bank did not confirm the abort") from None

    running = await fleet(app(charge), [Reply(Call("charge")), "done"])

    assert len((await ask(running)).unknown_calls) == 1
    await until(lambda: not running.tool_workers[0].leases)
    assert await log_of(running, kind=LateResult) == []
