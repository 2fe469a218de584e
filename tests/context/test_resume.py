"""Going on elsewhere, and how much of the log that reads."""

import asyncio

import pytest

from tests.context.talk import SUMMARY, has, prose, reads, reply, stages
from tests.support.fleet import all_events, log_of, until, without_breakpoints
from turnfleet.testing import Call
from turnfleet_worker import driver


@pytest.fixture
def folded(monkeypatch):
    """The log entries that coordinators have read."""
    entries, fold = [], driver.fold
    monkeypatch.setattr(driver, "fold", lambda state, entry: (entries.append(entry), fold(state, entry)))
    return entries


async def test_killing_the_coordinator_in_the_middle_of_a_compaction_loses_nothing(start):
    talk = await start(reply("Half a summ", asyncio.Event()), context_window=10_000, settings={"lease_seconds": 1})
    await talk.say("Remember me.", reply(Call("write", {"key": "payment"})), reply(prose(9_000)))
    transcript = (await talk.fleet.client.messages("c")).messages
    turn = await talk.send("Go on.")
    await until(lambda: talk.summaries)
    await talk.fleet.kill(talk.fleet.coordinators[0])
    talk.summary = SUMMARY
    await talk.fleet.add_coordinator()

    events = await all_events(turn)
    assert (events[-1].result.status, stages(events)) == ("completed", [("autocompact", "threshold")])
    assert has(talk.summaries[-1], "Remember me.")
    assert has(talk.steps[-1], SUMMARY) and has(talk.steps[-1], "payment") and not has(talk.steps[-1], "Half a")
    assert (await talk.fleet.client.messages("c")).messages[:-2] == transcript


async def test_a_digest_whose_coordinator_was_killed_holds_nothing_up(start):
    talk = await start(reply(asyncio.Event()), context_window=20_000)
    await talk.chat(2, 5_500)
    await (await talk.send("Go on.", reply(prose(7_000)))).result()
    await until(lambda: talk.summaries)
    await talk.fleet.kill(talk.fleet.coordinators[0])
    talk.summary = SUMMARY
    await talk.fleet.add_coordinator()

    events = await all_events(await talk.send("Go on."))
    assert (events[-1].result.status, stages(events)) == ("completed", [("autocompact", "threshold")])


async def test_only_the_end_of_a_long_log_is_read(start, folded):
    talk = await start()
    calls = [Call("read", {"key": f"{number}", "tokens": 0}) for number in range(50)]
    await talk.say("Look.", *[reply(*calls)] * 3)
    assert len(await log_of(talk.fleet)) > 450

    folded.clear()
    await talk.say("Still in memory?")
    assert len(folded) == 5

    await talk.change_coordinator()
    folded.clear()
    await talk.say("From a snapshot?")
    assert len(folded) < 20
    earlier, later = without_breakpoints([request.messages for request in talk.steps[-2:]])
    assert later[: len(earlier)] == earlier


async def test_what_a_compaction_has_replaced_is_not_read_again(start, folded):
    talk = await start(context_window=20_000)
    await talk.say("Look.", *reads(18, 1_000))
    await talk.change_coordinator()
    folded.clear()
    await talk.say("Hello?")

    assert stages(talk.events) == [("microcompact", "threshold")]
    assert not any(b"start of r0" in bytes(getattr(entry.record, "content", b"")) for entry in folded)


async def test_a_snapshot_of_another_version_is_ignored(start, folded, monkeypatch):
    talk = await start(context_window=20_000)
    await talk.say("Look.", *reads(18, 1_000))
    await talk.change_coordinator()
    monkeypatch.setattr("turnfleet_worker.memory._FINGERPRINT", b"another version.")
    folded.clear()
    await talk.say("Hello?")

    assert len(folded) == len(await log_of(talk.fleet))
    earlier, later = without_breakpoints([request.messages for request in talk.steps[-2:]])
    assert later[: len(earlier)] == earlier


async def test_nothing_of_a_deleted_conversation_is_remembered(start):
    talk = await start()
    await talk.say("A secret.")
    await talk.fleet.client.delete("c")
    await talk.say("Hello?")

    assert len(talk.steps[-1].messages) == 1
