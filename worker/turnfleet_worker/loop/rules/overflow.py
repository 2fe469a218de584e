"""The API says that the request is too long: apply what is ready, then compact, once, then fail."""

from __future__ import annotations

from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.context import autocompact
from turnfleet_worker.context.outline import Outline
from turnfleet_worker.context.summaries import MAX_FAILURES
from turnfleet_worker.context.window import OVERFLOWS, Window, named_sizes
from turnfleet_worker.loop.actions import Action
from turnfleet_worker.loop.rules.compaction import cheap_stages, fail_to_fit, logged, new_input, summarise
from turnfleet_worker.loop.turn import end, go_on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


TRIGGER = "too_long"
_HOPELESS_FAILURES = MAX_FAILURES + 2
"""Two later turns have failed too. Without its past the conversation can go on; with it, it never will."""
_NO_SUMMARY = "No summary could be made, so you no longer know that part. Ask the user for what you need of it."


def recover(state: State, agent: Agent) -> list[Action] | None:
    step, done, summaries = state.step, state.compacting, state.summaries
    if step.cause not in OVERFLOWS:
        return None
    if _can_never_fit(state):
        return fail_to_fit(state, step.detail)
    window = state.windows.of(state, agent)
    again = go_on(records.Transition(TRIGGER), "The conversation was too long for the model, and has been compacted.")
    if done.trimmed:  # for the window that the error has named
        return again
    if not agent.compaction.auto:
        return end(state, "limit_reached", "context_window")

    if not (done.edited or summaries.full):
        cheap = cheap_stages(state, agent, window, TRIGGER)
        counted, maximum = named_sizes(step.detail)
        if cheap.edits and cheap.size_before - cheap.size >= counted - maximum:
            return logged(cheap) + again
    outline = _to_summarise(state, window)
    if summaries.full:
        return summarise(state, agent, outline, TRIGGER) + again
    if summaries.allowed and not done.summarised and outline.weigh(outline.old):
        return summarise(state, agent, outline, TRIGGER)
    if summaries.failures >= _HOPELESS_FAILURES and not done.summarised and outline.weigh(outline.old):
        last = max(item.number for item in outline.old if item.number != outline.request)
        autocompact.plan(outline, "no_summary", records.Span(0, last, _NO_SUMMARY), state.side_effects)
        return logged(outline) + again
    failing = f" Summaries have failed: {summaries.problem}" if summaries.failures else ""
    return fail_to_fit(state, step.detail + failing)


def _to_summarise(state: State, window: Window) -> Outline:
    """There is only one try. So recent rounds stay only if the API's own figures show that there is room for them."""
    outline, (counted, _) = Outline(state, window), named_sizes(state.step.detail)
    old = outline.weigh(outline.old)
    if counted and old and counted - old <= window.threshold:
        return outline
    return Outline(state, window, keep_recent=False)


def _can_never_fit(state: State) -> bool:
    """Whether the new input would be too long even without any history."""
    if (request := new_input(state)) is None:
        return False
    counted, maximum = named_sizes(state.step.detail)
    earlier = (state.history.tokens - request.tokens) * max(1, state.history.scale)  # in doubt, try
    return counted - earlier > maximum if counted and not state.compacting.trimmed else not earlier
