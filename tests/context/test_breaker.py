"""Summaries that fail."""

import pytest

from tests.context.talk import SMALL_MODEL, SUMMARY, has, prose, reply, stages, statuses
from tests.support.fleet import MODEL, app, ask
from turnfleet import Compaction, ModelOptions
from turnfleet.testing import Call, Fault, ModelSpec, Reply, ScriptedAPI

BAD_SUMMARIES = {
    "Overloaded": Fault(529),
    "empty": Reply(" "),
    "max_tokens": Reply(SUMMARY, stop_reason="max_tokens"),
    "refusal": Reply(SUMMARY, stop_reason="refusal"),
    "tool_use": Reply(SUMMARY, Call("write", {"key": "k"})),
    "hardly shorter": SUMMARY + prose(1_000),
}


@pytest.mark.parametrize("problem", BAD_SUMMARIES)
async def test_a_bad_summary_replaces_nothing(start, problem):
    talk = await start(BAD_SUMMARIES[problem], options=ModelOptions(max_retries=0))
    await talk.say("Remember me.", reply(prose(1_000)))
    result = await talk.compact()
    await talk.say("Hello?")

    assert result.status == "failed" and problem in result.reason
    assert talk.steps[-1].first_prompt == "Remember me." and not has(talk.steps[-1], SUMMARY)


async def test_a_passing_error_is_retried_and_a_missing_small_model_replaced(start):
    answers = iter([Fault(404), Fault(529), SUMMARY])
    talk = await start(lambda request: next(answers), options=ModelOptions(cache_ttl=None, retry_delay=0.001))
    await talk.chat(1, 1_000)

    assert (await talk.compact()).status == "completed"
    assert [request.model for request in talk.summaries] == [SMALL_MODEL, MODEL, MODEL]


async def test_after_three_failures_each_turn_gets_one_try_until_a_summary_is_good(start):
    async def tries_of_next_turn(tokens=10):
        before = len(talk.summaries)
        await talk.chat(1, tokens)
        return len(talk.summaries) - before

    talk = await start("", context_window=10_000)
    await talk.chat(1, 9_000)
    assert await tries_of_next_turn() == 3
    (why,) = statuses(talk.events, "compaction_failing")
    assert "3 in a row have failed (the summary was empty)" in why.message

    await talk.change_coordinator()
    assert [await tries_of_next_turn(), await tries_of_next_turn()] == [1, 1]
    assert stages(talk.events) == []

    talk.summary = SUMMARY
    assert await tries_of_next_turn(9_000) == 1
    talk.summary = ""
    assert await tries_of_next_turn() == 3


async def test_background_digests_count(start):
    talk = await start("", context_window=20_000)
    await talk.chat(9, 1_750)
    assert await talk.kinds_of_summary() == ["digest"] * 3

    await talk.say("Go on.", reply(prose(3_000)))
    await talk.say("Go on.")
    assert (await talk.kinds_of_summary()).count("full") == 1
    assert statuses(talk.events, "compaction_failing")


async def test_a_turn_that_cannot_go_on_without_a_summary_says_why(start):
    talk = await start("", windows={MODEL: 5_000})
    await talk.chat(1, 6_000)
    result = await talk.say("Hello?")
    assert result.status == "failed" and "too long" in result.reason and "the summary was empty" in result.reason

    talk.summary = SUMMARY
    assert (await talk.say("Hello?")).status == "completed"


async def test_keep_turns_is_the_way_out_for_a_model_that_cannot_summarise(start):
    talk = await start("", windows={MODEL: 5_000}, compaction=Compaction(keep_turns=1))
    await talk.chat(3, 6_000)

    assert talk.summaries == []


async def test_a_model_that_cannot_summarise_does_not_brick_its_conversation(fleet):
    def script(request):
        return Reply(" ") if request.purpose == "summary" else prose(3_000)

    running = await fleet(app(), ScriptedAPI(script, models={MODEL: ModelSpec(window=5_000, max_tokens=64_000)}))
    endings = [(await ask(running, f"Question {number}")).status for number in range(5)]

    assert endings == ["completed", "completed", "failed", "failed", "completed"]
    assert b"No summary could be made" in running.api.requests[-1].raw
    assert (await running.client.messages("c")).messages[0].text == "Question 0"
