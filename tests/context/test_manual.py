"""Compacting by hand, and what listeners hear of the window."""

import asyncio

import pytest

from tests.context.talk import SUMMARY, has, prose, reply, size, statuses
from tests.support.fleet import MODEL, until
from turnfleet import Compaction, InvalidRequest, NotFound


async def test_compacting_by_hand_passes_on_instructions_and_leaves_the_transcript_alone(start):
    talk = await start(compaction=Compaction(instructions="Keep order ids."))
    await talk.chat(2, 2_000)
    transcript = (await talk.fleet.client.messages("c")).messages
    result = await talk.compact(instructions="Keep the jokes.")

    (asked,), (event,) = talk.summaries, [event for event in talk.events if event.type == "compacted"]
    assert (result.status, result.reason, result.steps) == ("completed", "compacted", 0)
    assert asked.prompt.endswith("Keep order ids.\nKeep the jokes.")
    assert (await talk.fleet.client.messages("c")).messages == transcript

    await talk.say("Hello?")
    assert has(talk.steps[-1], SUMMARY) and len(talk.steps[-1].messages) == 2
    assert (event.stage, event.trigger) == ("autocompact", "manual")
    assert event.tokens_before == pytest.approx(size(asked), abs=300)
    assert event.tokens_after == pytest.approx(size(talk.steps[-1]), abs=300)


async def test_it_waits_for_the_running_turn(start):
    talk, go_on = await start(), asyncio.Event()
    await talk.send("Tell me.", reply(prose(1_000), go_on, "The last word."))
    compacting = await talk.fleet.client.compact("c")
    go_on.set()

    assert (await compacting.result()).reason == "compacted"
    assert has(talk.summaries[0], "The last word.")


async def test_a_summary_alone_is_not_summarised_again_unless_instructions_ask_for_it(start):
    talk = await start()
    await talk.chat(1, 1_000)
    results = [await talk.compact(), await talk.compact(), await talk.compact(instructions="Shorter.")]

    assert [result.reason for result in results] == ["compacted", "there is nothing to compact", "compacted"]
    assert len(talk.summaries) == 2


async def test_a_cancel_reaches_the_summary_and_replaces_nothing(start):
    talk = await start(reply("So far", asyncio.Event()))
    await talk.say("Remember me.", reply(prose(1_000)))
    compacting = await talk.fleet.client.compact("c")
    await until(lambda: talk.summaries)
    await compacting.cancel()

    assert (await compacting.result()).status == "cancelled"
    await until(lambda: talk.fleet.api.open_streams == 0)
    await talk.say("Hello?")
    assert [message["role"] for message in talk.steps[-1].messages] == ["user", "assistant", "user"]


async def test_mistakes_are_refused_at_once(start):
    client = (await start()).fleet.client
    with pytest.raises(NotFound):
        await client.compact("c")
    with pytest.raises(InvalidRequest, match="10000 characters"):
        await client.compact("c", instructions="x" * 10_001)


async def test_status_tells_the_share_left_and_warns_from_20000_tokens_below_the_threshold(start):
    talk = await start(compaction=Compaction(auto=False))
    for tokens in (50_000, 10, 88_000, 6_000, 4_000, 10):
        await talk.chat(1, tokens)

    told = statuses(talk.events, "context", "context_low")
    assert [size(request) // 1000 for request in talk.steps] == [0, 50, 50, 138, 144, 148]
    assert [event.code for event in told] == ["context", "context", "context_low"]
    assert [event.window_left for event in told] == pytest.approx([0.75, 0.31, 0.26], abs=0.04)


async def test_with_auto_off_a_turn_stops_3000_tokens_below_the_window_with_room_to_compact(start):
    talk = await start(windows={MODEL: 200_000}, compaction=Compaction(auto=False))
    await talk.say(prose(180_000), reply(prose(15_000)))
    await talk.chat(1, 2_000)
    result = await talk.say("One more thing.")
    assert (result.status, result.reason, talk.summaries) == ("limit_reached", "context_window", [])

    assert (await talk.compact()).status == (await talk.say("Go on.")).status == "completed"
    assert has(talk.summaries[-1], "One more thing.")
    assert talk.fleet.api.rejected == []


async def test_a_history_that_has_outgrown_the_agents_own_model_can_still_be_compacted(start):
    talk = await start(windows={MODEL: 5_000})
    await talk.chat(1, 6_000)

    assert (await talk.compact()).reason == "compacted"
    assert len(talk.fleet.api.rejected) == 1
