"""The pure core in seeded random worlds. `LOOP_SEEDS=5000 pytest tests/loop` looks further."""

import os

import pytest

from tests.loop.promises import PROMISES, only
from tests.loop.world import World
from turnfleet_broker import records

SEEDS = int(os.getenv("LOOP_SEEDS", "300"))


@pytest.fixture(scope="module")
def worlds():
    """Running them checks that each request is valid, and that none gets stuck."""
    worlds = [World(seed) for seed in range(SEEDS)]
    in_each(worlds, World.run)
    return worlds


def in_each(worlds, check):
    for seed, world in enumerate(worlds):
        try:
            check(world)
        except Exception as error:
            lines = (records.encode(record).decode()[:200] for record in world.records)
            error.add_note("\n".join([f"The log of World({seed}):", *lines]))
            raise


@pytest.mark.parametrize("promise", PROMISES, ids=lambda promise: promise.__name__)
def test_every_world_keeps_the_promise(worlds, promise):
    in_each(worlds, promise)


def test_the_worlds_reach_the_cases_that_the_promises_are_about(worlds):
    log = [record for world in worlds for record in world.records]

    outcomes = {ended.outcome for ended in only(records.CallEnded, log)}
    assert outcomes >= {"ok", "error", "timeout", "interrupted", "not_run", "unknown"}
    assert {ended.result.status for ended in only(records.TurnEnded, log)} >= {
        "completed",
        "cancelled",
        "limit_reached",
    }
    assert {step.reason for step in only(records.StepStarted, log)} >= {"input", "tool_results", "takeover"}
    assert {*map(type, log)} >= {records.CallRequeued, records.CallRefused, records.LateResult, records.StepAbandoned}
    assert any(dispatched.key for dispatched in only(records.CallDispatched, log))
