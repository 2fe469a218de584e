import asyncio

import pytest

from tests.admin.helpers import EVERYTHING, ids, named, reaches
from tests.support.fleet import app, ask, call, log_of, until
from turnfleet import Selection
from turnfleet.testing import Fault, Reply
from turnfleet_broker.records import TurnStarted

BROKEN = Fault(400, message="the service is broken")


async def test_a_retry_goes_on_after_the_writes_that_were_made_and_happens_once(fleet, bench):
    running = await fleet(bench.app(), [Reply(call("write", "a")), BROKEN, "Done."])
    assert (await ask(running, "Refund A17.", context={"customer": "u9"})).status == "failed"
    admin = running.client.admin

    await asyncio.gather(*(admin.retry(Selection(reason="broken")) for _ in range(3)))
    await reaches(running.client, "idle")

    assert (await admin.retry(EVERYTHING)).count == 0
    assert len(await log_of(running, kind=TurnStarted)) == 2
    seen = str(running.api.requests[-1].body["messages"])
    assert seen.count("Refund A17.") == 1
    assert "a done" in seen
    assert "do not make any that changes something again" in seen
    assert bench.trace == ["+a", "-a"]


async def test_a_reason_selects_a_conversation_until_another_of_its_turns_has_ended(fleet):
    running = await fleet(app(), [BROKEN, BROKEN, BROKEN, "Done."])
    client, admin, broken = running.client, running.client.admin, Selection(reason="broken")
    for conversation in "c", "d", "gone":
        await ask(running, conversation=conversation)
    await client.delete("gone")
    assert [(await change(broken)).count for change in (admin.pause, admin.retry)] == [2, 2]
    for conversation in "c", "d":
        await reaches(client, "paused", conversation)

    assert (await ids(client, broken), (await admin.delete(broken)).count) == (["d", "c"], 0)
    assert (await admin.cancel(Selection(reason="broken", tenant="default", conversations=["d"]))).count == 1
    await admin.resume(broken)
    await reaches(client, "idle")
    assert "c" not in await ids(client, broken)


async def test_a_retry_has_the_terms_and_the_context_of_the_turn_that_failed(fleet, bench):
    running = await fleet(bench.app(), [BROKEN, Reply(call("read", "r"), call("write", "w")), "Done."])
    await ask(running, mode="read_only", priority="background", context={"customer": "u9"})

    await running.client.admin.retry(named("c"))
    await reaches(running.client, "idle")

    assert bench.trace == ["+r", "-r"]
    assert bench.contexts["r"][0].context == {"customer": "u9"}
    assert (await log_of(running, kind=TurnStarted))[1].priority == "background"


@pytest.mark.parametrize(
    "fault", [BROKEN, Fault(400, message="messages.0.content: not today")], ids=["kept", "set aside"]
)
async def test_an_input_that_got_no_reply_is_sent_again_and_seen_once(fleet, fault):
    running = await fleet(app(), [fault, "Hello."])
    await ask(running, "Where is A17?", hidden=["Be brief."])

    await running.client.admin.retry(EVERYTHING)
    await reaches(running.client, "idle")

    seen = str(running.api.requests[-1].body["messages"])
    assert (seen.count("Where is A17?"), seen.count("Be brief.")) == (1, 1)


async def test_a_correction_stays_behind_the_request_that_it_steered(fleet):
    go = asyncio.Event()
    running = await fleet(app(), [Reply(go, Fault(529)), BROKEN, "Hello."])
    turn = await running.client.send("a", "Refund A17.", conversation="c")
    await until(lambda: running.api.requests)
    await running.client.send("a", "No, do not.", conversation="c", when_busy="steer")
    go.set()
    assert (await turn.result()).status == "failed"

    await running.client.admin.retry(EVERYTHING)
    await reaches(running.client, "idle")

    seen = str(running.api.requests[-1].body["messages"])
    assert seen.rindex("Refund A17.") < seen.index("No, do not.")


async def test_a_retry_that_fails_can_be_retried(fleet):
    running = await fleet(app(), [BROKEN, BROKEN, "At last."])
    await ask(running)
    for state in ("failed", "idle"):
        assert (await running.client.admin.retry(EVERYTHING)).count == 1
        await reaches(running.client, state)
    assert (await running.client.messages("c")).messages[-1].text == "At last."


async def test_one_that_has_gone_on_or_that_a_person_has_is_left_alone(fleet):
    running = await fleet(app(), [BROKEN, "Fine.", BROKEN])
    await ask(running)
    await ask(running)
    await ask(running, conversation="taken")
    await running.client.handover("taken")

    report = await running.client.admin.retry(EVERYTHING)
    assert (report.count, report.skipped) == (0, 2)
