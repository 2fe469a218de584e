"""What to do next. The first rule with an opinion decides; an empty list means: wait."""

from collections.abc import Callable

from turnfleet_worker.agent import Agent
from turnfleet_worker.loop.actions import Action
from turnfleet_worker.loop.rules import (
    calls,
    choice,
    compaction,
    ending,
    foresight,
    length,
    limits,
    overflow,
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
    compaction.await_summary,
    # From here on no step and no call is under way. First, what the last step left to be done:
    compaction.trim_results,
    compaction.by_hand,
    choice.fall_back,
    retries.retry,
    length.extend,
    thinking.recover,
    overflow.recover,
    rejection.recover,
    retries.give_up,
    ending.after_reply,
    # Then the next step:
    choice.check_allowed,
    limits.enforce,
    prefix.pin,
    compaction.fit,
    thinking.follow_edits,
    lambda state, agent: foresight.look_ahead(state, agent) + step.take_next(state, agent),
)

ALARMS: tuple[Callable[[State, Agent], list[Action]], ...] = (limits.deadline,)
"""These hold beside whatever the rules decide."""


def decide(state: State, agent: Agent) -> list[Action]:
    for rule in RULES:
        if (actions := rule(state, agent)) is not None:
            return actions + [action for alarm in ALARMS for action in alarm(state, agent)]
    raise AssertionError("the last rule always decides")
