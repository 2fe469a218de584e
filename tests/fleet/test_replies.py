"""What the model streams, and what it gets back."""

import itertools

from tests.support.fleet import all_events, app, ask, call, log_of, outcomes, shown, without_breakpoints
from turnfleet.testing import Call, RawEvent, Reply, Thinking, sign
from turnfleet_broker.records import StepStarted


def blocks_in(request, kind):
    blocks = (block for message in request.messages for block in message["content"])
    return [without_breakpoints(block) for block in blocks if block["type"] == kind]


def thoughtful(request):
    thinking = Thinking(f"{request.prompt}, step {request.step}")
    return Reply(thinking, "Done." if request.step else call("read", request.prompt))


async def test_each_request_extends_the_last_with_its_thinking_unchanged_also_on_another_coordinator(fleet, bench):
    running = await fleet(bench.app(system="Be brief."), thoughtful)
    await ask(running, "a")
    await running.drain(running.coordinators[0])
    await running.add_coordinator()

    await ask(running, "b")

    for earlier, later in itertools.pairwise(without_breakpoints([each.body for each in running.api.requests])):
        assert (later["system"], later["tools"]) == (earlier["system"], earlier["tools"])
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
    thoughts = [block["thinking"] for block in blocks_in(running.api.requests[-1], "thinking")]
    assert thoughts == ["a, step 0", "a, step 1", "b, step 0"]
    assert {request.purpose for request in running.api.requests} == {"step"}


async def test_a_changed_agent_takes_effect_at_the_next_turn_and_drops_the_old_thinking(fleet, bench):
    script = [Reply(Thinking("old"), call("write", "a", held=True)), Reply(Thinking("old too"), "Done."), "Hello."]
    running = await fleet(bench.app(system="Old."), script)
    turn = await running.client.send("a", "hi", conversation="c")
    await bench.reached("+a")
    await running.drain(running.coordinators[0])
    await running.add_coordinator(bench.app(bench.tool("added"), system="New."))

    bench.release("a")
    await turn.result()
    await ask(running)

    _, same_turn, next_turn = running.api.requests
    assert b"Old." in same_turn.raw and "added" not in same_turn.tools and blocks_in(same_turn, "thinking")
    assert b"New." in next_turn.raw and "added" in next_turn.tools
    assert not blocks_in(next_turn, "thinking") and blocks_in(next_turn, "tool_use")


async def test_the_result_totals_usage_and_the_log_says_why_each_step_came(fleet, bench):
    def usage(tokens):
        kinds = "input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
        return {kind: tokens * factor for factor, kind in enumerate(kinds, 1)}

    script = [Reply(call("read", "a"), usage=usage(1)), Reply("Done.", usage=usage(10)), Reply("Hi.", usage=usage(100))]
    running = await fleet(bench.app(), script)

    results = await ask(running), await ask(running)

    for result, tokens in zip(results, (11, 100), strict=True):
        assert {kind: getattr(result.usage, kind) for kind in usage(0)} == usage(tokens)
    assert [result.steps for result in results] == [2, 1]
    assert [step.reason for step in await log_of(running, kind=StepStarted)] == ["input", "tool_results", "input"]


async def test_max_steps_ends_a_turn_with_its_calls_answered(fleet, bench):
    running = await fleet(bench.app(max_steps=2), [Reply(call("read", "a")), Reply(call("write", "b")), "Hello."])

    result = await ask(running)

    assert (result.status, result.reason, result.steps) == ("limit_reached", "max_steps", 2)
    assert (await ask(running)).text == "Hello."
    assert [result.text for result in running.api.requests[2].results] == ["b done"]


async def test_unknown_blocks_go_back_whole_and_unknown_events_are_skipped(fleet):
    hologram = {"type": "hologram", "text": {"frames": [1, 2.5]}, "id": 7}
    events = RawEvent("ping"), RawEvent("weather", index="north", delta=[1])
    running = await fleet(app(), [Reply(*events, hologram, "Look.", *events), "Fine."])
    turn = await running.client.send("a", "hi", conversation="c")

    assert shown(await all_events(turn)) == "Look."
    assert (await running.client.messages("c")).messages[1].content[0] == hologram
    await ask(running)
    assert blocks_in(running.api.requests[1], "hologram") == [hologram]


async def test_blank_text_and_a_reply_of_nothing_but_thinking_do_not_go_back(fleet, bench):
    running = await fleet(bench.app(), [Reply("\n", call("read", "a")), "Done."])
    await ask(running)
    running.api.script = lambda request: Reply(Thinking("Hm")) if request.prompt == "quiet" else "Hello."

    await ask(running, "quiet")

    assert (await ask(running)).text == "Hello."
    assert not blocks_in(running.api.requests[-1], "thinking")


async def test_a_server_that_repeats_its_call_ids_has_each_call_run_and_answered(fleet, bench):
    def reply(*labels):
        return Reply(*(Call("write", {"label": label}, id="call_0") for label in labels))

    running = await fleet(bench.app(), [reply("a", "b"), reply("c"), "Done."])

    await ask(running)

    answers = [block["content"] for block in blocks_in(running.api.requests[-1], "tool_result")]
    assert answers == ["a done", "b done", "c done"]


def start(index, **block):
    return RawEvent("content_block_start", index=index, content_block=block)


def delta(index, kind, **fields):
    return RawEvent("content_block_delta", index=index, delta={"type": f"{kind}_delta", **fields})


async def test_llama_server_may_overlap_its_blocks_and_start_them_without_input_or_signature(fleet, bench):
    def script(request):
        if request.step:
            return "Done."
        return Reply(
            start(0, type="thinking", thinking=""),
            delta(0, "thinking", thinking="Hm"),
            start(1, type="text", text=""),
            delta(1, "text", text="Looking."),
            start(2, type="tool_use", id="toolu_a", name="read"),
            delta(2, "input_json", partial_json='{"label":'),
            start(3, type="tool_use", id="toolu_b", name="write"),
            delta(3, "input_json", partial_json='{"label": "b"}'),
            delta(2, "input_json", partial_json='"a"}'),
            delta(0, "signature", signature=sign(request.body, [], "Hm")),
            *(RawEvent("content_block_stop", index=index) for index in range(4)),
            stop_reason="tool_use",
        )

    running = await fleet(bench.app(), script)

    events = await all_events(await running.client.send("a", "hi"))

    assert (shown(events), outcomes(events)) == ("Looking.Done.", {"a": "ok", "b": "ok"})
    assert bench.trace == ["+a", "-a", "+b", "-b"]


async def test_an_empty_signature_is_kept_and_an_index_may_start_twice(fleet):
    reply = Reply(
        start(0, type="thinking", thinking=""),
        delta(0, "thinking", thinking="Hm"),
        delta(0, "signature", signature=""),
        RawEvent("content_block_stop", index=0),
        *(event for text in ("One. ", "Two.") for event in (start(1, type="text"), delta(1, "text", text=text))),
        RawEvent("content_block_stop", index=1),
    )
    running = await fleet(app(), [reply])

    assert (await ask(running)).text == "One. Two."

    thought = (await running.client.messages("c")).messages[1].content[0]
    assert thought == {"type": "thinking", "thinking": "Hm", "signature": ""}
