"""A few short conversations with the real API. Run by `make live`; `LIVE_MODEL` names another model.

They cost money, so every agent has a small `max_tokens` and few steps.
"""

import os
import secrets
from contextlib import AsyncExitStack
from dataclasses import dataclass

import pytest

from tests.live.fleet import RealFleet, of_type
from tests.support.fleet import app, log_of
from turnfleet import ModelOptions, tool
from turnfleet_broker.records import StepAbandoned

pytestmark = pytest.mark.timeout(300)

MODEL = os.environ.get("LIVE_MODEL") or "claude-sonnet-5-6"

GREETING = "Say hello in one word."
# Thinking is adaptive, so the question has to be worth it.
PUZZLE = (
    "My locker's number is the smallest positive integer that leaves 3 when divided by 7, 5 when divided by 11 "
    "and 8 when divided by 13. Think it through, then open that locker and tell me the word inside."
)
CAPITAL = "Which city is the capital of France, and about how many people live there?"
COUNT = "Count from 1 to 300, in words, one number a line."


@dataclass
class City:
    name: str
    population: int


def agent(*tools, **options):
    return app(*tools, **{"model": MODEL, "max_tokens": 4000, "max_steps": 4, **options})


@pytest.fixture
async def start(fake_redis_url):
    async with AsyncExitStack() as stack:
        yield lambda app: stack.enter_async_context(RealFleet(app, fake_redis_url))


@pytest.fixture
def word():
    return secrets.token_hex(4)


@pytest.fixture
def thinker(word):
    @tool(read_only=True)
    async def open_locker(number: int) -> str:
        """The word inside a locker."""
        return word

    return lambda system: agent(open_locker, system=system, options=ModelOptions(effort="high"))


async def completed(fleet, input):
    result, events = await fleet.talk(input)
    assert result.status == "completed", result
    # turnfleet recovers from a rejected request, so the status alone would hide one.
    assert [step for step in await log_of(fleet, kind=StepAbandoned) if "invalid_request" in step.detail] == []
    return result, events


def signatures(message):
    return [block["signature"] for block in message.content if block["type"] == "thinking"]


async def test_a_tool_round_with_thinking(start, thinker, word):
    fleet = await start(thinker("Be brief."))
    result, events = await completed(fleet, PUZZLE)
    first = of_type(events, "message")[0].message
    assert any(signatures(first)), f"the model did not think: {first}"
    assert [(call.name, call.outcome) for call in of_type(events, "tool_result")][:1] == [("open_locker", "ok")]
    assert word in result.text


async def test_a_second_turn_reads_from_the_cache(start, word):
    # Long enough to be cached, and unlike that of any earlier run.
    fleet = await start(agent(system=f"You are clerk {word}. " + "Keep every answer short. " * 400))
    first, _ = await completed(fleet, GREETING)
    second, _ = await completed(fleet, GREETING)
    assert first.usage.cache_creation_input_tokens > 0
    assert second.usage.cache_read_input_tokens >= first.usage.cache_creation_input_tokens


async def test_structured_output(start):
    result, _ = await completed(await start(agent(output=City)), CAPITAL)
    assert {name: type(value) for name, value in result.output.items()} == {"name": str, "population": int}


async def test_a_turn_after_a_cancel(start):
    fleet = await start(agent())
    result, _ = await fleet.talk(COUNT, cancel=True)
    assert result.status == "cancelled", result
    assert (await fleet.messages())[-1].interrupted
    result, _ = await completed(fleet, GREETING)
    assert result.text


async def test_a_changed_system_prompt(start, thinker):
    """The API refuses thinking that was signed under another system prompt."""
    fleet = await start(thinker("Be brief."))
    await completed(fleet, PUZZLE)
    assert any(map(signatures, await fleet.messages())), "the model did not think"

    await fleet.drain(fleet.coordinators[0])
    await fleet.add_coordinator(thinker("Be brief. End every reply with the word MARMALADE."))
    result, _ = await completed(fleet, GREETING)
    assert "marmalade" in result.text.lower()


async def test_a_turn_has_a_cost(start):
    result, _ = await completed(await start(agent()), GREETING)
    assert result.usage.prompt_tokens > 0 < result.usage.output_tokens
    assert 0 < result.cost_usd < 0.05
