"""What to do next. The first rule with an opinion decides; an empty list means: wait."""

from collections.abc import Callable

from turnfleet_worker.agent import Agent
from turnfleet_worker.loop.actions import Action
from turnfleet_worker.loop.rules import (
    calls,
    choice,
    ending,
    length,
    limits,
    placement,
    prefix,
    rejection,
    retries,
    step,
    stopping,
    thinking,
)
from turnfleet_worker.loop.state import State

Rule = Callable[[State, Agent], list[Action] | None]

RULES: tuple[Rule, ...] = (
    step.abandon_orphan,
    stopping.wind_up,
    placement.relocate,
    calls.schedule,
    # From here on no step and no call is under way. First, what the last step left to be done:
    choice.fall_back,
    retries.retry,
    length.extend,
    thinking.recover,
    rejection.recover,
    retries.give_up,
    ending.after_reply,
    # Then the next step:
    choice.check_allowed,
    limits.enforce,
    prefix.pin,
    thinking.follow_edits,
    step.take_next,
)

ALARMS: tuple[Callable[[State, Agent], list[Action]], ...] = (limits.deadline,)
"""These hold beside whatever the rules decide."""


def decide(state: State, agent: Agent) -> list[Action]:
    for rule in RULES:
        if (actions := rule(state, agent)) is not None:
            return actions + [action for alarm in ALARMS for action in alarm(state, agent)]
    raise AssertionError("the last rule always decides")
