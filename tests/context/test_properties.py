"""Seeded random histories and windows, on a whole fleet. `CONTEXT_SEEDS=500 pytest tests/context` looks further.

That the API accepts each request, thinking signatures included, is checked by the fixture `start`.
"""

import os
from random import Random

import pytest

from tests.context.stories import Story
from turnfleet_broker import records
from turnfleet_broker.keys import conversation_key
from turnfleet_worker import memory
from turnfleet_worker.loop.actions import Step
from turnfleet_worker.loop.state import State, fold
from turnfleet_worker.model.request import build_request

SEEDS = int(os.getenv("CONTEXT_SEEDS", "10"))
TURNS = 14


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_any_story_keeps_the_promises(start, monkeypatch, seed):
    monkeypatch.setattr("turnfleet_worker.loop.unsaved._ENTRIES", 20)
    story = Story(Random(seed))
    talk = await start(**story.options(), settings={"drain_seconds": 0})
    talk.waits_for_digests = False  # some die with their coordinator
    for _ in range(TURNS):
        await story.play_a_turn(talk)  # which ends

    await check_that_the_transcript_is_whole(talk, story)
    check_that_any_snapshot_gives_the_same_request(await entries_of(talk), talk.fleet.coordinators[-1].agent("a"))
    await check_that_the_conversation_is_usable(talk)


async def check_that_the_transcript_is_whole(talk, story):
    page = await talk.fleet.client.messages("c")
    replies = [event.message for event in talk.events if event.type == "message"]
    results = {event.tool_use_id: event.content for event in talk.events if event.type == "tool_result"}
    said = [message.content for message in page.messages if message.role == "user"]
    answers = [block for content in said for block in content if block["type"] == "tool_result"]
    calls = [block["id"] for reply in replies for block in reply.content if block["type"] == "tool_use"]

    assert [content for content in said if content[0]["type"] != "tool_result"] == story.inputs
    assert [message for message in page.messages if message.role == "assistant"] == replies
    assert [(block["tool_use_id"], block["content"]) for block in answers] == [(id, results[id]) for id in calls]


def check_that_any_snapshot_gives_the_same_request(entries, agent):
    """One state reads the whole log. The other is replaced by its own snapshot at every step."""
    whole, restored = State(), State()
    for entry in entries:
        fold(whole, entry)
        fold(restored, entry)
        if isinstance(entry.record, records.StepStarted):
            step = Step(entry.record.model, 1000, frozenset(), reason="")
            assert build_request(restored, agent, step) == build_request(whole, agent, step)
            restored = memory.restore(memory.snapshot(restored))
            assert (restored.history, restored.summaries) == (whole.history, whole.summaries)


async def check_that_the_conversation_is_usable(talk):
    """Once summaries work again."""
    talk.summary = "In short."
    if (result := await talk.say("Hello?")).reason == "context_window":
        await talk.compact()
        result = await talk.say("Hello?")
    assert (result.status, result.text) == ("completed", "Done."), result.reason


async def entries_of(talk):
    client, entries = talk.fleet.client, []
    while True:
        tail = entries[-1].id if entries else records.START
        verdict, _, flat, _ = await client._connections.run("read", conversation_key(client.tenant, "c"), "", tail, "")
        entries += records.decode_entries(flat)
        if verdict == b"all":
            return entries
