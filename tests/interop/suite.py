"""Conversations with llama.cpp's server, a Messages API that someone else wrote. Run by `make interop`.

The model is tiny, so nothing here depends on an answer being right.
"""

import base64
from contextlib import AsyncExitStack

import pytest

from tests.interop.server import CONTEXT, LlamaServer
from tests.live.fleet import RealFleet, of_type
from tests.support.fleet import app, log_of, until
from tests.tools.images import png
from turnfleet import ModelOptions, tool
from turnfleet_broker.records import Replied, StepStarted

pytestmark = pytest.mark.timeout(300)

BRIEF = "Hello!"
LENGTHY = "Write a very long story about a dragon."
WEATHER = "What is the weather in Paris?"  # worded like the examples in chat.jinja
ONE_SENTENCE = ModelOptions(stop_sequences=[".", "!", "?"])  # or the model may write until its context is full


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with LlamaServer(tmp_path_factory.mktemp("llama")) as server:
        yield server


@pytest.fixture
async def start(llama, real_redis):
    async with AsyncExitStack() as stack:
        yield lambda *tools, **options: stack.enter_async_context(
            RealFleet(app(*tools, model="smollm2", **options), real_redis.url, llama.url, "unused")
        )


@pytest.fixture
def cities():
    return []


@pytest.fixture
def weather(cities):
    @tool
    async def weather(city: str) -> str:
        """The weather in a city."""
        cities.append(city)
        return "rainy"

    return weather


async def stop_reasons(fleet):
    return [reply.stop_reason for reply in await log_of(fleet, kind=Replied)]


async def test_turns_build_on_each_other(start):
    fleet = await start(system="Be brief.", options=ONE_SENTENCE)
    earlier = 0
    for question in "What is 2 + 2?", "And what is 3 + 3?", "What is the capital of Italy?":
        result, _ = await fleet.talk(question)
        assert (result.status, result.steps) == ("completed", 1), result
        assert result.text == (await fleet.messages())[-1].text != ""
        # The server reuses only the tokens that come again unchanged.
        assert result.usage.prompt_tokens > result.usage.cache_read_input_tokens >= earlier
        earlier = result.usage.prompt_tokens
    assert [message.role for message in await fleet.messages()] == ["user", "assistant"] * 3


async def test_usage_is_what_the_server_counted(start, llama):
    fleet = await start(options=ONE_SENTENCE)
    read, written = llama.tokens()
    result, _ = await fleet.talk(BRIEF)
    assert result.usage.output_tokens > 0
    assert llama.tokens() == (read + result.usage.input_tokens, written + result.usage.output_tokens)
    assert result.cost_usd is None


async def test_characters_that_span_tokens_arrive_whole(start):
    fleet = await start(max_tokens=40, max_steps=1)
    result, _ = await fleet.talk("Repeat this: 日本語 🐉 日本語 🐉 日本語 🐉")
    assert not result.text.isascii(), result
    assert "\ufffd" not in result.text[:-1]  # the limit may fall inside the last one


async def test_a_cut_off_reply_is_continued(start):
    fleet = await start(max_tokens=4)
    result, events = await fleet.talk(LENGTHY)
    assert await stop_reasons(fleet) == ["max_tokens"] * 4
    assert (result.status, result.usage.output_tokens) == ("limit_reached", 16)
    assert result.text == "".join(event.message.text for event in of_type(events, "message")) != ""


async def test_a_cancel_reaches_the_server(start, llama):
    fleet = await start(max_tokens=200, max_steps=1)
    cancels = llama.log.count("cancel task")
    result, _ = await fleet.talk(LENGTHY, cancel=True)
    assert result.status == "cancelled", result
    assert (await fleet.messages())[-1].interrupted
    await until(lambda: llama.log.count("cancel task") > cancels)

    result, _ = await fleet.talk(BRIEF)
    assert result.status in ("completed", "limit_reached"), result  # it may well go on with the story
    assert result.text


async def test_a_prompt_over_the_context_fails_only_its_own_turn(start):
    fleet = await start(options=ONE_SENTENCE)
    result, _ = await fleet.talk("word " * 2 * CONTEXT)
    assert result.status == "failed", result
    assert "exceeds the available context size" in result.reason

    result, _ = await fleet.talk(BRIEF)
    assert result.status == "completed", result


async def test_an_image_fails_only_its_own_turn(start):
    """The server answers 500, though no retry can help."""
    fleet = await start(options=ONE_SENTENCE)
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(png(8, 8)).decode()}
    result, _ = await fleet.talk([{"type": "image", "source": source}])
    assert result.status == "failed", result
    assert "image input is not supported" in result.reason
    assert len(await log_of(fleet, kind=StepStarted)) == 1

    result, _ = await fleet.talk(BRIEF)
    assert result.status == "completed", result


async def test_a_tool_round(start, weather, cities):
    fleet = await start(weather, system="")  # the default prompt draws this model away from its examples
    result, events = await fleet.talk(WEATHER)
    assert result.status == "completed", result
    assert await stop_reasons(fleet) == ["tool_use", "end_turn"]
    (use,) = of_type(events, "message")[0].message.content
    (answer,) = of_type(events, "tool_result")
    assert (use["type"], use["name"], [use["input"]["city"]]) == ("tool_use", "weather", cities)
    assert (answer.tool_use_id, answer.outcome) == (use["id"], "ok")


async def test_a_cut_off_call_never_runs(start, weather, cities):
    """Unlike Anthropic's API, this server closes the block, with half of its JSON."""
    fleet = await start(weather, system="", max_tokens=18)
    _, events = await fleet.talk(WEATHER)
    reply, *later = await log_of(fleet, kind=Replied)
    assert (reply.stop_reason, list(reply.broken_inputs)) == ("max_tokens", [0])
    assert of_type(events, "tool_result")[0].outcome == "not_run"
    assert cities == []
    assert later, "the server did not take the cut-off call back"
