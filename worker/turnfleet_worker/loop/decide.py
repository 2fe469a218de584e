"""What to do next. The first rule with an opinion decides; an empty list means: wait."""

from collections.abc import Callable

from turnfleet_worker.agent import Agent
from turnfleet_worker.loop.actions import Action
from turnfleet_worker.loop.rules import (
    calls,
    children,
    choice,
    commands,
    compaction,
    ending,
    foresight,
    hooks,
    length,
    limits,
    overflow,
    placement,
    prefix,
    presence,
    rejection,
    reminders,
    retries,
    setup,
    steering,
    step,
    stopping,
    thinking,
)
from turnfleet_worker.loop.state import State

Rule = Callable[[State, Agent], list[Action] | None]

RULES: tuple[Rule, ...] = (
    hooks.after_end,
    step.abandon_orphan,
    stopping.wind_up,
    placement.relocate,
    calls.schedule,
    compaction.await_summary,
    # From here on no step and no call is under way. First, what the last step left to be done:
    presence.attend,
    hooks.guard,
    commands.run,
    hooks.after_compaction,
    compaction.trim_results,
    compaction.by_hand,
    choice.fall_back,
    retries.retry,
    length.extend,
    thinking.recover,
    overflow.recover,
    rejection.recover,
    retries.give_up,
    steering.join,
    ending.after_reply,
    # Then the next step:
    choice.check_allowed,
    limits.enforce,
    reminders.gather,
    prefix.pin,
    compaction.fit,
    reminders.remind,
    thinking.follow_edits,
    step.take_next,
)

AMENDMENTS: tuple[Callable[[State, Agent, list[Action]], list[Action]], ...] = (
    foresight.accompany,
    hooks.intercept,
    children.rest,
    setup.introduce,
    limits.add_deadline,
)
"""These see what the rules have decided, whichever rule it was."""


def decide(state: State, agent: Agent) -> list[Action]:
    for rule in RULES:
        if (actions := rule(state, agent)) is not None:
            for amend in AMENDMENTS:
                actions = amend(state, agent, actions)
            return actions
    raise AssertionError("the last rule always decides")
