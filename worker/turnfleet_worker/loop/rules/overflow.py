"""The API says that the request is too long: apply what is ready, then compact, once, then fail."""

from __future__ import annotations

from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.context.outline import Outline
from turnfleet_worker.context.window import named_sizes
from turnfleet_worker.loop.actions import Action, Log
from turnfleet_worker.loop.causes import Cause
from turnfleet_worker.loop.rules.compaction import cheap_stages, logged, summarise
from turnfleet_worker.loop.rules.rejection import set_aside, unaccepted
from turnfleet_worker.loop.turn import end, go_on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


_CAUSES = (Cause.TOO_LONG, Cause.TOO_LARGE, Cause.WINDOW)
TRIGGER = "too_long"


def recover(state: State, agent: Agent) -> list[Action] | None:
    step, done, summaries = state.step, state.compacting, state.summaries
    if step.cause not in _CAUSES:
        return None
    if _can_never_fit(state):
        return _fail(state)
    if not agent.compaction.auto:
        return end(state, "limit_reached", "context_window")
    window = state.windows.of(state, agent)
    again = go_on(records.Transition(TRIGGER), "The conversation was too long for the model, and has been compacted.")

    if not (done.edited or summaries.full):
        cheap = cheap_stages(state, agent, window, TRIGGER, 0)
        counted, maximum = named_sizes(step.detail)
        if cheap.edits and cheap.size_before - cheap.size >= counted - maximum:
            return logged(cheap) + again
    # A second refusal shows that our sizes are off, so then nothing is kept on their word.
    outline = Outline(state, window, keep_recent=step.cause == Cause.TOO_LONG and not done.edited)
    if not outline.weigh(outline.old):
        outline = Outline(state, window, keep_recent=False)
    if summaries.full:
        return summarise(state, agent, outline, TRIGGER) + again
    if summaries.allowed and not done.summarised and outline.weigh(outline.old):
        return summarise(state, agent, outline, TRIGGER)
    return _fail(state)


def _can_never_fit(state: State) -> bool:
    """Whether the new input would be too long even without any history."""
    history = state.history
    request = next((item for item in history.items[-2:] if item.number == state.turn.number), None)
    if request is None or request.accepted:
        return False
    counted, maximum = named_sizes(state.step.detail)
    earlier = (history.tokens - request.tokens) * history.scale
    return counted - earlier > maximum if counted else not earlier


def _fail(state: State) -> list[Action]:
    """What the API has never taken goes, so that the conversation is as usable as it was before."""
    failing = state.summaries.failures and f" Summaries have failed: {state.summaries.problem}"
    edit = set_aside(unaccepted(state), "it did not fit into the context window")
    return [Log(edit, reason=TRIGGER), *end(state, "failed", f"{state.step.detail}{failing or ''}")]
