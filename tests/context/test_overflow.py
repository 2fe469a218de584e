"""Recovery after the API has said that a request is too much for it."""

import pytest

from tests.context.talk import SMALL_MODEL, SUMMARY, has, prose, reads, reply, size, stages
from tests.support.fleet import MODEL
from turnfleet import Compaction
from turnfleet.testing import Fault

WINDOW_FULL = reply("And then", stop_reason="model_context_window_exceeded")


def too_long(tokens, maximum):
    return Fault(400, message=f"prompt is too long: {tokens} tokens > {maximum} maximum")


async def test_the_maximum_that_the_error_names_is_adopted_for_good(start):
    talk = await start(windows={MODEL: 10_000})
    await talk.chat(5, 2_500)
    assert stages(talk.events) == [("autocompact", "too_long")]

    await talk.change_coordinator()
    await talk.chat(8, 2_500)
    assert len(talk.fleet.api.rejected) == 1
    assert {trigger for _, trigger in stages(talk.events)[1:]} == {"threshold"}


async def test_pending_digests_are_applied_before_anything_is_summarised(start):
    talk = await start(context_window=20_000)
    await talk.chat(9, 1_500)
    result = await talk.say("More.", too_long(20_100, 20_000))

    assert (result.status, stages(talk.events)) == ("completed", [("collapse", "too_long")])
    assert set(await talk.kinds_of_summary()) == {"digest"}


async def test_a_step_is_compacted_once_and_then_fails_with_the_reason(start):
    talk = await start(context_window=20_000)
    await talk.chat(9, 1_500)
    result = await talk.say("More.", *[too_long(20_100, 20_000)] * 10)

    assert result.status == "failed" and "20100 tokens > 20000 maximum" in result.reason
    assert stages(talk.events) == [("collapse", "too_long"), ("autocompact", "too_long")]
    assert (await talk.say("Hello?")).status == "completed"


async def test_a_summary_that_was_made_for_too_large_a_window_does_not_use_up_the_try(start):
    talk = await start(context_window=20_000)
    await talk.chat(1, 9_000)
    result = await talk.say("More.", *reads(1, 100, prose(9_000)), too_long(9_500, 9_000))

    assert result.status == "completed"
    assert stages(talk.events) == [("autocompact", "threshold"), ("autocompact", "too_long")]


async def test_a_body_that_is_too_large_is_compacted(start):
    talk = await start(max_body_bytes=50_000)
    await talk.chat(5, 3_500)

    assert stages(talk.events) == [("autocompact", "too_long")]
    assert has(talk.steps[-1], SUMMARY)


async def test_a_reply_that_fills_the_window_is_taken_back_and_made_again(start):
    talk = await start()
    await talk.chat(2, 1_000)
    result = await talk.say("A story.", WINDOW_FULL, "The whole story.")

    assert (result.text, stages(talk.events)) == ("The whole story.", [("autocompact", "too_long")])
    assert talk.steps[-1].prompt == "A story." and not has(talk.steps[-1], "And then")


async def test_a_result_that_is_oversized_only_for_the_real_window_is_cut_and_nothing_else(start):
    talk = await start(windows={MODEL: 8_000})
    result = await talk.say("Look.", *reads(1, 10_000))

    assert (result.status, stages(talk.events)) == ("completed", [])
    assert "Left out" in talk.steps[-1].results[0].text


async def test_recent_rounds_go_too_if_the_real_window_has_no_room_for_them(start):
    talk = await start(windows={MODEL: 8_000})
    await talk.chat(1, 1_000)
    result = await talk.say("Look.", *reads(1, 100, prose(9_000)))

    assert (result.status, stages(talk.events)) == ("completed", [("autocompact", "too_long")])
    assert talk.steps[-1].first_prompt == "Look."


@pytest.mark.parametrize("auto", [True, False])
async def test_an_input_that_can_never_fit_fails_its_own_turn_and_costs_no_history(start, auto):
    talk = await start(windows={MODEL: 20_000}, context_window=20_000, compaction=Compaction(auto=auto))
    await talk.say("Remember me.", reply(prose(5_000)))
    failed, following = await talk.say(prose(25_000)), await talk.say("Hello?")

    assert (failed.status, following.status) == ("failed", "completed")
    assert "20000" in failed.reason
    assert (talk.summaries, talk.steps[-1].first_prompt) == ([], "Remember me.")


async def test_an_input_over_the_working_window_is_answered_if_the_model_takes_it(start):
    talk = await start(context_window=10_000)
    results = [await talk.say(prose(15_000)), await talk.say("Thanks.")]

    assert [result.status for result in results] == ["completed"] * 2
    assert size(talk.steps[0]) > 15_000 and size(talk.steps[1]) < 1_000


async def test_a_summariser_with_a_small_window_gets_smaller_parts(start):
    talk = await start(windows={SMALL_MODEL: 3_000})
    for number in range(8):
        await talk.say(f"Fact {number}.", reply(prose(1_000)))
    result = await talk.say("More.", WINDOW_FULL)

    assert result.status == "completed"
    assert [sum(has(request, f"Fact {number}.") for request in talk.summaries) for number in range(8)] == [1] * 8


async def test_a_server_with_one_tiny_model_that_calls_a_full_window_max_tokens(start):
    talk = await start(windows={MODEL: 1_024, SMALL_MODEL: 1_024}, tools=())
    cut_off = reply(prose(1_010), stop_reason="max_tokens")
    result = await talk.say(
        "A long story, please, with dragons and all that goes with them.", cut_off, cut_off, " End."
    )

    assert (result.status, result.text) == ("completed", prose(1_010) + " End.")
    await talk.chat(10, 200)
