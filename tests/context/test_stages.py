"""Each stage decides in its turn. Unless a test is about a setting, all are at their defaults."""

import asyncio
import re

from tests.context.talk import IMAGE, OTHER_MODEL, SMALL_MODEL, SUMMARY, has, prose, reads, reply, size, stages
from tests.support.fleet import MODEL
from turnfleet import Compaction, ModelOptions
from turnfleet.testing import Call

THRESHOLD = 167_000
PLANTED = "The door code is 4711."


def remembering(padding=0):
    """A summariser that passes the fact on only if it was shown it."""
    return lambda request: f"{SUMMARY} {'Noted: code is 4711.' * has(request, 'code is 4711')} {prose(padding)}"


async def test_microcompact_clears_old_results_which_stay_readable(start):
    def read_the_first(request):
        return reply(Call("read_result", {"id": int(re.search(rb"has it under id (\d+)", request.raw)[1])}))

    talk = await start()
    paying = reply(Call("write", {"key": "payment", "tokens": 1000}))
    await talk.say("Look.", paying, *reads(15, 11_000), read_the_first)

    assert (stages(talk.events), talk.summaries) == ([("microcompact", "threshold")], [])
    *_, before, after, last = talk.steps
    assert max(map(size, talk.steps)) == size(before) < THRESHOLD
    assert size(after) < 40_000
    assert not has(after, "start of r0") and has(after, "start of r13") and has(after, "start of r14")
    assert re.search(rb"the call write\(.{,20}payment.{,20}\) succeeded", after.raw)
    assert last.results[0].text.startswith("wrote payment.")
    assert last.usage["cache_read_input_tokens"] == size(after)


async def test_a_repeated_read_is_cleared_once_the_cache_is_cold_anyway(start):
    talk = await start(options=ModelOptions(allowed_models=[OTHER_MODEL]))
    await talk.say("Look twice.", *reads(1, 10_000), *reads(1, 10_000))
    await talk.say("And?")
    assert stages(talk.events) == []

    await talk.say("A second opinion?", model=OTHER_MODEL)
    assert stages(talk.events) == [("microcompact", "cold_cache")]
    assert talk.steps[-1].raw.count(b"start of r0") == 1


async def test_an_edit_that_would_free_little_is_not_made(start):
    talk = await start(options=ModelOptions(cache_ttl=None))
    await talk.say("Look.", *reads(1, 2_000), *reads(1, 2_000), *reads(1, 10_000, key="other"))
    await talk.say("And?")

    assert stages(talk.events) == []
    assert talk.steps[-1].raw.count(b"start of r0") == 2


async def test_snip_drops_rounds_of_reads_that_were_cleared_before_but_no_write(start):
    talk = await start()
    paying = reply(Call("write", {"key": "payment", "tokens": 1000}))
    await talk.say("Look.", paying, *reads(13, 11_000, prose(7_000)))

    assert stages(talk.events) == [("microcompact", "threshold")]
    await talk.say("More.", *reads(2, 11_000, prose(7_000), key="more"))
    assert stages(talk.events)[1:] == [("snip", "threshold")]
    assert not has(talk.steps[-1], '"r0"') and has(talk.steps[-1], '"payment"')


async def test_turns_beyond_keep_turns_are_forgotten_in_batches(start):
    talk = await start(compaction=Compaction(keep_turns=2))
    for number in range(1, 7):
        await talk.say(f"Turn {number}.", reply("Fine."))

    assert [request.first_prompt for request in talk.steps] == ["Turn 1."] * 4 + ["Turn 4."] * 2
    assert (stages(talk.events), talk.summaries) == ([("snip", "keep_turns")], [])


async def test_a_digest_does_not_bring_a_forgotten_turn_back(start):
    talk = await start(remembering(), context_window=20_000, compaction=Compaction(keep_turns=10))
    await talk.say(PLANTED, reply(prose(1_550)))
    await talk.chat(11, 1_550)

    assert has(talk.summaries[0], PLANTED)
    assert stages(talk.events) == [("snip", "threshold"), ("collapse", "threshold")]
    assert not has(talk.steps[-1], "4711")


async def test_collapse_applies_digests_together_that_were_made_ahead_of_need(start):
    talk = await start(remembering())
    await talk.say(PLANTED, reply(Call("write", {"key": "payment"})))
    await talk.chat(11, 16_000)
    assert stages(talk.events) == []
    assert await talk.kinds_of_summary() == ["digest", "digest"]
    assert {request.model for request in talk.summaries} == {SMALL_MODEL}

    talk.summary = reply(asyncio.Event())  # nobody waits for it
    await talk.say("What was the code?")
    last = talk.steps[-1]
    assert stages(talk.events) == [("collapse", "threshold")]
    assert last.raw.count(SUMMARY.encode()) == 2
    assert has(last, "Noted: code is 4711.") and not has(last, PLANTED)
    assert re.search(rb"the call write\(.{,20}payment.{,20}\) succeeded", last.raw)
    assert last.messages[-2]["content"][-1]["text"] == prose(16_000)


async def test_autocompact_uses_the_session_memory_and_stalls_no_turn(start):
    talk = await start(remembering(padding=18_000))
    await talk.say(PLANTED)
    while ("autocompact", "threshold") not in stages(talk.events) and len(talk.steps) < 50:
        await talk.chat(1, 14_000)

    assert stages(talk.events)[-1] == ("autocompact", "threshold")
    assert set(await talk.kinds_of_summary()) == {"digest", "memory"}
    assert has(talk.steps[-1], "Noted: code is 4711.") and not has(talk.steps[-1], PLANTED)
    assert max(map(size, talk.steps)) < THRESHOLD


async def test_autocompact_asks_the_agents_own_model_while_its_cache_is_warm(start):
    talk = await start(remembering())
    await talk.say(PLANTED, reply(Call("write", {"key": "payment"})), reply(prose(90_000)))
    result = await talk.say("Now  do THIS.", *reads(1, 5_000, prose(80_000)))

    (asked,), last = talk.summaries, talk.steps[-1]
    assert (result.status, stages(talk.events)) == ("completed", [("autocompact", "threshold")])
    assert (asked.model, asked.usage["cache_read_input_tokens"]) == (MODEL, size(talk.steps[-2]))
    assert has(last, "Noted: code is 4711.") and not has(last, PLANTED)
    assert last.prompt == "Now  do THIS."
    assert last.results[0].text.startswith("start of r0")
    assert re.search(rb"side effects.*the call write\(.{,20}payment.{,20}\) succeeded", last.raw)


async def test_with_a_cold_cache_the_small_model_reads_whole_rounds_in_parts_without_images(start):
    talk = await start(remembering(), options=ModelOptions(cache_ttl=None))
    fetched = {"type": "web_fetch_tool_result", "tool_use_id": "srvtoolu_1", "content": {"text": "Open at nine."}}
    fetching = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_fetch", "input": {}}
    await talk.say([IMAGE, {"type": "text", "text": PLANTED}], reply(fetching, fetched, "I see."))
    await talk.say("Look.", *reads(2, 100, prose(47_000)), reply(prose(80_000)))
    await talk.say("What was the code?")

    assert stages(talk.events) == [("autocompact", "threshold")]
    assert [request.model for request in talk.summaries] == [SMALL_MODEL] * 3
    assert [re.findall(r'"key":"(r\d)"|start of (r\d)', request.prompt) for request in talk.summaries] == [
        [("r0", ""), ("", "r0")],
        [("r1", ""), ("", "r1")],
        [],
    ]
    assert has(talk.summaries[0], "Open at nine.")
    assert not any(has(request, "base64") for request in talk.summaries)
    assert has(talk.steps[-1], "Noted: code is 4711.")


async def test_the_list_of_side_effects_outlives_later_summaries(start):
    talk = await start()
    for key in ("first", "second"):
        await talk.say("Pay.", reply(Call("write", {"key": key}), Call("read", {"key": "k", "tokens": 500})))
        await talk.compact()
    await talk.say("What is done?")

    assert re.findall(r"the call (\w+)\(\{\"key\":\"(\w+)", talk.steps[-1].first_prompt) == [
        ("write", "first"),
        ("write", "second"),
    ]
