"""What to do next. The first rule with an opinion decides; an empty list means: wait."""

from collections.abc import Callable

from turnfleet_worker.agent import Agent
from turnfleet_worker.loop.actions import Action
from turnfleet_worker.loop.rules import calls, ending, limits, placement, prefix, step, stopping
from turnfleet_worker.loop.state import State

Rule = Callable[[State, Agent], list[Action] | None]

RULES: tuple[Rule, ...] = (
    step.abandon_orphan,
    stopping.wind_up,
    placement.relocate,
    calls.schedule,
    # From here on no step and no call is under way.
    ending.after_reply,
    limits.enforce,
    prefix.pin,
    step.take_next,
)


def decide(state: State, agent: Agent) -> list[Action]:
    for rule in RULES:
        if (actions := rule(state, agent)) is not None:
            return actions
    raise AssertionError("the last rule always decides")
