"""Slash commands: those that turnfleet ships, and an app's own."""

import asyncio

import pytest

from tests.composition.support import HAIKU, Crash, seen
from tests.support.fleet import MODEL, all_events, app, ask, call, shown, take_until
from tests.tools.images import png
from turnfleet import Attachment, ConfigError, Deny, Expand, Hooks, Limits, ModelOptions, Say, command
from turnfleet.testing import Reply

SHIPPED = ["/clear", "/compact", "/cost", "/help", "/model"]
EITHER_MODEL = ModelOptions(allowed_models=[HAIKU])


def echo(request):
    return "A summary." if request.purpose == "summary" else f"Heard {request.prompt}"


@command(argument_hint="ORDER")
def status(ctx, arguments):
    """Say where an order is."""
    return f"{arguments} of {ctx.context.get('customer')} is on its way."


@command
async def review(ctx, arguments):
    return Expand(f"Review {arguments}.", tools=["read"], model=HAIKU, effort="low", then="Sum it up.")


async def results_until(running, text):
    events = await take_until(
        running.client.follow("c"), lambda each: each.type == "result" and text in each.result.text
    )
    return [each.result for each in events if each.type == "result"]


async def test_without_commands_a_slash_is_only_talk(fleet):
    running = await fleet(app(), echo)
    await ask(running, "My name is Ada.")
    assert (await ask(running, "/clear")).text == "Heard /clear"
    assert "Ada" in seen(running.api.requests[-1])


async def test_only_an_input_that_begins_with_a_listed_command_runs_it(fleet):
    running = await fleet(app(commands=["/clear"]), echo)
    quoted = [{"type": "text", "text": "The customer wrote:"}, {"type": "text", "text": "/clear"}]
    for text in ("/cost", "/clearance", "please /clear", "/clear/now", quoted):
        assert (await ask(running, text)).steps == 1, text
    assert (await ask(running, "Read it.", attachments=[Attachment("/clear")], hidden=["/clear"])).steps == 1
    assert "/clearance" in seen(running.api.requests[-1])


async def test_clear_makes_the_model_forget_and_keeps_the_transcript(fleet):
    running = await fleet(app(commands=SHIPPED), echo)
    for text in ("My name is Ada.", "/clear", "Who am I?"):
        await ask(running, text)

    assert [len(request.messages) for request in running.api.requests] == [1, 1]
    assert (await running.client.messages("c")).messages[0].text == "My name is Ada."


async def test_compact_replaces_the_history_by_a_summary_as_instructed(fleet):
    running = await fleet(app(commands=SHIPPED), echo)
    await ask(running, "My name is Ada.")
    assert (await ask(running, "/compact keep the names")).reason == "compacted"
    await ask(running, "Who am I?")

    _, summary, after = running.api.requests
    assert "keep the names" in summary.raw.decode()
    assert "A summary." in seen(after) and "Ada" not in seen(after) and "/compact" not in seen(after)


async def test_compact_cannot_spend_beyond_the_conversations_limit(fleet):
    dear = Reply("Dear.", usage={"output_tokens": 100_000})
    running = await fleet(app(commands=SHIPPED, limits=Limits(conversation_cost_usd=0.5)), [dear])
    await ask(running)
    assert "cost limit" in (await ask(running, "/compact again")).text
    assert running.api.served == 1


async def test_model_chooses_only_among_the_allowed_ones(fleet):
    running = await fleet(app(commands=SHIPPED, options=EITHER_MODEL), echo)
    assert "not allowed" in (await ask(running, "/model claude-fable-5-2")).text
    for text in ("before", f"/model {HAIKU}", "after"):
        await ask(running, text)

    assert [request.model for request in running.api.requests] == [MODEL, HAIKU]
    assert (await ask(running, "/model")).text.startswith(f"The model is {HAIKU}.")


async def test_cost_and_help_answer_without_the_model(fleet):
    running = await fleet(app(commands=["/cost", "/help", status]), [Reply("Dear.", usage={"output_tokens": 50_000})])
    spent = (await ask(running)).cost_usd

    assert (await ask(running, "/cost")).text == f"This conversation has cost ${spent:.4f}."
    assert (await ask(running, "/help")).text.splitlines() == [
        "/cost: Show what the conversation has cost.",
        "/help: List the commands.",
        "/status ORDER: Say where an order is.",
    ]


async def test_a_commands_answer_reaches_the_listeners_and_never_the_model(fleet):
    running = await fleet(app(commands=[status]), echo)
    turn = await running.client.send("a", "/status A17", conversation="c", context={"customer": "Ada"})
    events = await all_events(turn)
    await ask(running, "Thanks.")

    assert shown(events) == events[-1].result.text == "A17 of Ada is on its way."
    for position, event in enumerate(events, 1):
        assert await all_events(turn, event.id) == events[position:]
    assert [len(request.messages) for request in running.api.requests] == [1]


async def test_a_commands_prompt_tools_model_and_effort_hold_for_its_turn_alone(fleet, bench):
    running = await fleet(bench.app(commands=[review], options=EITHER_MODEL), echo)
    await ask(running, "/review A17", attachments=[Attachment(png())])
    await results_until(running, "Sum it up.")

    expanded, chained = running.api.requests
    assert [block["type"] for block in expanded.messages[0]["content"]] == ["image", "text"]
    assert (expanded.prompt, expanded.model, expanded.body["output_config"]) == (
        "Review A17.",
        HAIKU,
        {"effort": "low"},
    )
    assert ("write" in expanded.tools, "write" in chained.tools, chained.model) == (False, True, MODEL)


async def test_a_command_cannot_bring_back_a_tool_that_the_caller_left_out(fleet, bench):
    running = await fleet(bench.app(commands=[review], options=EITHER_MODEL), echo)
    await ask(running, "/review A17", tools=["write"])
    await results_until(running, "Sum it up.")
    assert ["read" in request.tools for request in running.api.requests] == [False, False]


async def test_a_markdown_command_loads_with_a_bom_and_crlf_and_its_arguments_stay_text(fleet, bench, write):
    file = write("triage.md", "\ufeff---\r\nallowed-tools: read\r\nthen: Note $1\r\n---\r\n$ARGUMENTS\r\n")
    running = await fleet(bench.app(commands=["/clear", file]), echo)
    await ask(running, "/triage /clear $1")
    await results_until(running, "Note")

    assert [request.prompt for request in running.api.requests] == ["/clear $1", "Note /clear"]
    assert "write" not in running.api.requests[0].tools


def test_a_broken_command_file_is_named_at_start(write):
    with pytest.raises(ConfigError, match=r"empty\.md: it has no prompt"):
        app(commands=[write("empty.md", "---\ndescription: Nothing\n---\n")])


async def test_the_input_guard_comes_before_a_command(fleet):
    guard = Hooks(input_submitted=lambda ctx, message: Deny("not now") if "/" in message.text else None)
    running = await fleet(app(commands=["/clear"], hooks=guard), echo)
    statuses = [(await ask(running, text)).status for text in ("I am Ada.", "/clear", "Who am I?")]
    assert statuses == ["completed", "refused", "completed"] and "Ada" in seen(running.api.requests[-1])


async def test_a_command_that_is_sent_to_steer_waits_for_a_turn_of_its_own(fleet, bench):
    running = await fleet(bench.app(commands=[status]), [Reply(call("read", "r", held=True)), "Done."])
    await running.client.send("a", "hi", conversation="c")
    await bench.reached("+r")
    steering = await running.client.send("a", "/status A17", conversation="c", when_busy="steer")
    bench.release("r")
    assert (await steering.result()).reason == "command" and "/status" not in seen(running.api.requests[-1])


async def test_a_command_that_raises_fails_its_turn_alone(fleet):
    running = await fleet(app(commands=[command(lambda ctx, arguments: 1 / 0, name="broken")]), echo)
    assert (await ask(running, "/broken")).reason == "command failed (ZeroDivisionError)"
    assert (await ask(running, "hi")).status == "completed"


async def test_a_command_that_chains_itself_comes_to_an_end(fleet):
    again = command(lambda ctx, arguments: Say("Again.", then="/again"), name="again")
    running = await fleet(app(commands=[again]), echo)
    await running.client.send("a", "/again", conversation="c")
    await running.client.send("a", "last", conversation="c")
    assert [result.text for result in await results_until(running, "last")] == ["Again."] * 11 + ["Heard last"]


async def test_a_cancel_ends_the_chain_even_if_it_comes_too_late_for_the_turn(fleet):
    ending, cancelled = asyncio.Event(), asyncio.Event()

    async def turn_ended(ctx, result):
        ending.set()
        await cancelled.wait()

    start = command(lambda ctx, arguments: Say("Started.", then="Go on."), name="start")
    running = await fleet(app(commands=[start], hooks=Hooks(turn_ended=turn_ended)), echo)
    await running.client.send("a", "/start", conversation="c")
    await ending.wait()
    await running.client.cancel("c")
    cancelled.set()

    await ask(running, "last")
    assert [request.prompt for request in running.api.requests] == ["last"]


async def test_a_takeover_neither_repeats_a_command_nor_loses_what_it_chose(fleet, bench):
    runs = []

    async def counted(ctx, arguments):
        runs.append(arguments)
        return await review.run(ctx, arguments)

    crash = Crash(echo)
    running = await fleet(bench.app(commands=[command(counted)], options=EITHER_MODEL), crash)
    await running.client.send("a", "/counted A17", conversation="c")
    await crash.happen(running)

    results = await results_until(running, "Sum it up.")
    assert [result.text for result in results] == ["Heard Review A17.", "Heard Sum it up."]
    expansions = [request for request in running.api.requests if request.prompt == "Review A17."]
    assert {(request.model, "write" in request.tools) for request in expansions} == {(HAIKU, False)}
    assert runs == ["A17"]
