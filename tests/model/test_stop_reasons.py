import pytest

from tests.model.support import WEB_SEARCH, app, block_types, endless, goes_on, listen, look, looking, quick, search
from tests.support.fleet import call, until
from turnfleet.testing import Call, Fault, Reply, Thinking, Unclosed

SEARCH, FOUND = search()
SEARCHING = app(look, options=quick(server_tools=[WEB_SEARCH]))


def paused(*parts):
    return Reply(*parts, stop_reason="pause_turn")


def refusal(*parts):
    return Reply(*parts, stop_reason="refusal", stop_details={"type": "refusal", "category": "cyber"})


async def test_a_stop_sequence_completes_the_turn(fleet):
    running = await fleet(app(options=quick(stop_sequences=["END"])), [Reply("Done.", stop_reason="stop_sequence")])

    assert (await listen(running)).ending == ("completed", "stop_sequence")
    assert running.api.requests[0].body["stop_sequences"] == ["END"]


async def test_an_empty_reply_completes_the_turn_and_is_not_sent_back(fleet):
    running = await fleet(app(look), [looking(), Reply()])

    result = (await listen(running)).result

    assert (result.status, result.text) == ("completed", "")
    await goes_on(running)


async def test_an_unknown_reason_fails_the_turn_keeps_its_text_and_runs_no_write(fleet, bench):
    running = await fleet(app(bench.tool("write")), [Reply("So far.", call("write", "w"), stop_reason="sunspots")])

    result = (await listen(running)).result

    assert (result.status, result.text, bench.trace) == ("failed", "So far.", [])
    assert "sunspots" in result.reason
    await goes_on(running)


async def test_a_paused_reply_is_sent_back_as_it_is_and_the_answer_is_joined(fleet):
    running = await fleet(SEARCHING, [paused(Thinking("Hm."), "Searching. ", SEARCH), Fault(500), Reply(FOUND, "Yes.")])

    heard = await listen(running)

    assert (heard.result.status, heard.result.text, heard.text) == ("completed", *["Searching. Yes."] * 2)
    assert running.api.requests[-1].messages[-1]["content"][-1] == SEARCH
    assert not any(event.type == "tool_started" for event in heard.events)
    assert FOUND["type"] in block_types(await goes_on(running))


async def test_a_reply_that_never_stops_pausing_is_stopped(fleet):
    running = await fleet(SEARCHING, [paused(search(n - 1)[1], search(n)[0]) for n in range(21)])

    assert ((await listen(running)).ending, running.api.served) == (("limit_reached", "pause_turn"), 21)
    await goes_on(running)


@pytest.mark.parametrize("so_far", [(), (FOUND, search(2)[0])], ids=["before the result", "in the next search"])
async def test_a_turn_that_is_cancelled_while_paused_leaves_no_search_open(fleet, so_far):
    running = await fleet(SEARCHING, [paused(Thinking("Hm."), SEARCH), endless(*so_far)])
    turn = await running.client.send("a", "hi", conversation="c")
    await until(lambda: running.api.served == 2)

    await turn.cancel()

    assert (await turn.result()).status == "cancelled"
    await goes_on(running)


@pytest.mark.parametrize(
    "ending", [Fault(404), refusal(FOUND), Reply("No result came.")], ids=["fault", "refusal", "end"]
)
async def test_a_paused_search_that_never_gets_its_result_is_left_out_later(fleet, ending):
    running = await fleet(SEARCHING, [paused(Thinking("Hm."), "Searching.", SEARCH), ending])

    await listen(running)

    assert "server_tool_use" not in block_types(await goes_on(running))


async def test_a_search_beside_a_call_gets_its_result_in_the_next_reply(fleet):
    running = await fleet(SEARCHING, [looking(SEARCH), Reply(FOUND, "Done.")])

    assert (await listen(running)).result.text == "Done."
    assert block_types(await goes_on(running))[1:5] == ["server_tool_use", "tool_use", "tool_result", FOUND["type"]]


async def test_a_refusal_discards_its_output_runs_no_write_and_sets_the_input_aside(fleet, bench):
    running = await fleet(app(bench.tool("write")), [refusal("Here is how", call("write", "w"))])

    heard = await listen(running, "Something wicked")

    assert (heard.ending, heard.result.text, heard.text, bench.trace) == (("refused", "refusal: cyber"), "", "", [])
    assert b"wicked" not in (await goes_on(running)).raw
    assert (await running.client.messages("c")).messages[0].text == "Something wicked"


async def test_a_refusal_of_a_result_sets_only_that_aside(fleet):
    running = await fleet(app(look), [looking(Thinking("Hm."), tokens=2), refusal()])

    assert (await listen(running, "Harmless")).result.status == "refused"

    request = await goes_on(running)
    assert request.first_prompt == "Harmless"
    assert b"factfact" not in request.raw and b"succeeded" in request.raw


async def test_a_reply_that_fails_its_schema_is_discarded_and_asked_for_twice_more(fleet, bench):
    failed = Reply(call("write", "w"), Unclosed(Call("write", '{"la')), stop_reason="schema_enforcement_failed")
    running = await fleet(app(bench.tool("write")), [failed, failed, "Done.", failed, failed, failed])

    recovered, lost = await listen(running), await listen(running)

    assert (recovered.result.text, recovered.codes, recovered.discards) == ("Done.", ["schema_retry"] * 2, 2)
    assert (lost.ending, running.api.served, bench.trace) == (("failed", "schema_enforcement_failed"), 6, [])
    await goes_on(running)


async def test_a_compaction_block_is_kept_and_the_turn_goes_on(fleet):
    block = {"type": "compaction", "content": "A summary."}
    options = quick(context_management={"edits": [{"type": "compact_20260112"}]})
    running = await fleet(app(options=options), [Reply(block, stop_reason="compaction"), "Done."])

    assert (await listen(running)).result.text == "Done."
    assert running.api.requests[1].messages[-1]["content"] == [block]
