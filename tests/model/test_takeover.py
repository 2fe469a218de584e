"""A recovery's progress is in the log, so a coordinator that takes over does not start its count anew."""

import asyncio
from typing import NamedTuple

import msgspec

from tests.model.support import (
    HAIKU,
    SHORT_LEASE,
    WEB_SEARCH,
    agent,
    cut_off,
    endless,
    hear,
    look,
    looking,
    quick,
    search,
)
from tests.support.fleet import MODEL, first, log_of, until
from turnfleet import App, Limits
from turnfleet.testing import Fault, Reply
from turnfleet_broker.records import Transition

KILLED = endless("Lost")
DEAR = looking(usage={"output_tokens": 60_000})
BAD_SCHEMA = Reply(stop_reason="schema_enforcement_failed")
SEARCH, FOUND = search()


class Verdict(msgspec.Struct):
    guilty: bool


class Story(NamedTuple):
    agent: dict
    script: list
    expected: dict
    """Fields of the result, or of the last request."""


STORIES = {
    "retries": Story(
        {"options": quick(max_retries=2)}, [Fault(500), Fault(500), KILLED, Fault(500)], {"status": "failed"}
    ),
    "overloads": Story({"fallback_model": HAIKU}, [Fault(), Fault(), KILLED, Fault(), "Done."], {"model": HAIKU}),
    "fallback": Story({"fallback_model": HAIKU}, [Fault(), Fault(), Fault(), KILLED, "Done."], {"model": HAIKU}),
    "raised_limit": Story({}, [cut_off("x"), KILLED, "Done."], {"max_tokens": 64_000, "model": MODEL}),
    "continuations": Story(
        {"max_tokens": 100},
        [cut_off("a"), cut_off("b"), KILLED, cut_off("c"), cut_off("d")],
        {"reason": "max_tokens", "text": "abcd"},
    ),
    "pause": Story(
        {"options": quick(server_tools=[WEB_SEARCH])},
        [Reply("a", SEARCH, stop_reason="pause_turn"), KILLED, Reply(FOUND, "b")],
        {"status": "completed", "text": "ab"},
    ),
    "schema": Story({}, [BAD_SCHEMA, BAD_SCHEMA, KILLED, BAD_SCHEMA], {"reason": "schema_enforcement_failed"}),
    "corrections": Story({"output": Verdict}, ["no", "no", KILLED, "no"], {"status": "failed", "steps": 3}),
    "cost": Story({"max_cost_usd": 1}, [DEAR, KILLED, DEAR], {"reason": "max_cost_usd"}),
    "budget": Story({"limits": Limits(token_budget=100_000)}, [DEAR, KILLED, DEAR], {"reason": "token_budget"}),
}


async def test_every_recovery_and_every_bound_survives_a_takeover(fleet):
    """All in one fleet, so that one lease is waited for."""
    scripts = {name: list(story.script) for name, story in STORIES.items()}
    agents = [agent(look, name=name, **story.agent) for name, story in STORIES.items()]
    running = await fleet(App(agents), lambda request: scripts[request.first_prompt].pop(0), **SHORT_LEASE)
    turns = [await running.client.send(name, name) for name in STORIES]
    await until(lambda: not any(KILLED in script for script in scripts.values()))

    await running.kill(running.coordinators[0])
    await running.add_coordinator()

    all_heard = await asyncio.gather(*map(hear, turns))
    last = {request.first_prompt: request for request in running.api.requests}
    for (name, story), heard in zip(STORIES.items(), all_heard, strict=True):
        facts = msgspec.structs.asdict(heard.result) | last[name].body
        assert ({field: facts[field] for field in story.expected}, scripts[name]) == (story.expected, []), name
        assert "Lost" not in heard.text


async def test_a_wait_for_retry_after_survives_a_takeover(fleet):
    running = await fleet(App([agent()]), [Fault(headers={"retry-after": "600"})], **SHORT_LEASE)
    turn = await running.client.send("a", "hi", conversation="c")
    await first(turn, "status", code="retry")

    await running.kill(running.coordinators[0])
    successor = await running.add_coordinator()
    await until(lambda: successor.leases)
    await running.drain(successor)

    (retry,) = await log_of(running, kind=Transition)
    assert retry.delay >= 600 and running.api.served == 1
