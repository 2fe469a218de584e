"""Keeps the next request within the window. The stages run cheapest first, and their edits go out together."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.context import autocompact, budget, collapse, microcompact, snip
from turnfleet_worker.context.items import Item
from turnfleet_worker.context.outline import Outline
from turnfleet_worker.context.window import OVERFLOWS, Window
from turnfleet_worker.loop.actions import Action, Log, Summarise
from turnfleet_worker.loop.rules.rejection import set_aside, unaccepted
from turnfleet_worker.loop.slices import PerTurn, on
from turnfleet_worker.loop.turn import end

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


# Shares of the threshold.
_TARGET = 0.75
"""An edit costs the cache, so stages go on until this much is left."""
_WORTH_AN_EDIT = 0.1
_WORTH_A_SUMMARY = 0.2
_WORTH_WHEN_COLD = 0.05


@dataclass(slots=True)
class Compacting(PerTurn):
    """What has been done since the last reply."""

    edited: bool = False
    summarised: bool = False
    refused: bool = False
    trimmed: bool = False
    """Results were cut since the last attempt."""

    @on(records.Edited)
    def edit(self, record: records.Edited, state: State) -> None:
        self.edited |= bool(record.trigger)
        self.summarised |= record.stage == autocompact.STAGE
        self.trimmed |= record.stage == budget.STAGE

    @on(records.StepAbandoned)
    def refuse(self, record: records.StepAbandoned, state: State) -> None:
        self.trimmed = False
        if record.cause in OVERFLOWS and not self.refused:  # what was done until now was for a window that is not so
            self.refused, self.edited, self.summarised = True, False, False

    @on(records.Replied)
    def reply(self, record: records.Replied, state: State) -> None:
        self.edited = self.summarised = self.refused = False


def await_summary(state: State, agent: Agent) -> list[Action] | None:
    """One whose coordinator was lost is simply asked for again."""
    return [] if state.summaries.being_made else None


def trim_results(state: State, agent: Agent) -> list[Action] | None:
    edit = budget.plan(state.history.items, state.windows.of(state, agent), agent.compaction)
    return [Log(edit, reason="a result is oversized")] if edit else None


def by_hand(state: State, agent: Agent) -> list[Action] | None:
    if state.turn.compact is None:
        return None
    if state.compacting.summarised:
        return end(state, "completed", "compacted")
    outline = Outline(state, state.windows.of(state, agent), keep_recent=False)
    if all(item.kind == autocompact.STAGE and not state.turn.compact for item in outline.old):
        return end(state, "completed", "there is nothing to compact")
    if state.summaries.tried_this_turn and not state.summaries.full:
        return end(state, "failed", f"the summary failed: {state.summaries.problem}")
    return summarise(state, agent, outline, "manual")


def fit(state: State, agent: Agent) -> list[Action] | None:
    window, size = state.windows.of(state, agent), state.history.size(state)
    if not agent.compaction.auto:
        return _forget_turns(state, agent, window) or (_stop(state, window) if size > window.full else None)
    # No history is given up for an input that is over the threshold by itself, until the API has said that it fits.
    if size > window.threshold and not state.compacting.summarised and _new_input_tokens(state) <= window.threshold:
        return _make_room(state, agent, window)
    return _forget_turns(state, agent, window) or _tidy_while_cold(state, agent, window, size)


def cheap_stages(
    state: State, agent: Agent, window: Window, trigger: str, target: float = 0, digests: bool = True
) -> Outline:
    outline = Outline(state, window)
    snip.plan(outline, trigger, agent.compaction.keep_turns)
    if outline.size > target:
        microcompact.plan(outline, trigger)
    if outline.size > target and digests:
        collapse.plan(outline, trigger, state.summaries.digests)
    return outline


def summarise(state: State, agent: Agent, outline: Outline, trigger: str) -> list[Action]:
    """Use the summary that has come, or ask for one of the outline's old items."""
    history, window = state.history, outline.window
    if state.summaries.full:
        autocompact.plan(outline, trigger, state.summaries.full, state.side_effects)
        return logged(outline)
    fits = outline.size + window.summary < window.of_model and not state.compacting.refused
    # The request must be the cached one but for a question at its end, and the answer free text.
    as_cached = state.cache.is_warm(state, agent) and not (agent.answer or history.on_server or history.mismatched)
    last = max(item.number for item in outline.old if item.number != outline.request)
    from_cache = fits and as_cached and not state.summaries.failures
    return [Summarise("full", 0, last, outline.weigh(outline.old), from_cache, reason=trigger)]


def logged(outline: Outline) -> list[Action]:
    return [Log(edit, reason=edit.trigger) for edit in outline.edits]


def fail_to_fit(state: State, reason: str) -> list[Action]:
    """What the API has never taken goes, so that the conversation is as usable as it was before."""
    items = unaccepted(state)
    edits: list[Action] = [Log(set_aside(items, "it did not fit into the context window"), reason=reason)]
    return edits * bool(items) + end(state, "failed", reason)


def new_input(state: State) -> Item | None:
    """The turn's request, until the API has taken it."""
    return next((item for item in unaccepted(state) if item.number == state.turn.number), None)


def _new_input_tokens(state: State) -> int:
    return request.tokens if (request := new_input(state)) else 0


def _make_room(state: State, agent: Agent, window: Window) -> list[Action] | None:
    threshold, summaries, whole = window.threshold, state.summaries, Outline(state, window)
    if summaries.full:
        return summarise(state, agent, whole, "threshold")
    cheap = cheap_stages(state, agent, window, "threshold", _TARGET * threshold)
    worth_it = cheap.size_before - cheap.size >= _WORTH_AN_EDIT * threshold and not state.compacting.edited
    if worth_it and cheap.size <= _TARGET * threshold:
        return logged(cheap)
    if summaries.memory:
        autocompact.plan(remembered := Outline(state, window), "threshold", summaries.memory, state.side_effects)
        if remembered.size <= _TARGET * threshold:
            return logged(remembered)
    if worth_it and cheap.size <= (1 - _WORTH_AN_EDIT) * threshold:  # less than we wanted, but nobody has to wait
        return logged(cheap)
    if summaries.allowed and whole.weigh(whole.old) >= _WORTH_A_SUMMARY * threshold:
        return summarise(state, agent, whole, "threshold")
    return logged(cheap) if worth_it else None  # the model's own window may be larger than ours


def _forget_turns(state: State, agent: Agent, window: Window) -> list[Action] | None:
    keep_turns = agent.compaction.keep_turns
    if not keep_turns or state.step.attempt or not snip.is_overdue(state.history.items, keep_turns):
        return None
    snip.plan(outline := Outline(state, window), "keep_turns", keep_turns)
    return logged(outline)


def _tidy_while_cold(state: State, agent: Agent, window: Window, size: int) -> list[Action] | None:
    """With nothing cached, an edit is free."""
    least = _WORTH_WHEN_COLD * window.threshold
    if size < least or state.compacting.edited or state.cache.is_warm(state, agent):
        return None
    outline = cheap_stages(state, agent, window, "cold_cache", digests=False)
    return logged(outline) if size - outline.size >= least else None


def _stop(state: State, window: Window) -> list[Action]:
    if (tokens := _new_input_tokens(state)) > window.full:  # no compaction by hand could help
        return fail_to_fit(state, f"the input has about {tokens} tokens, and the context window {window.tokens}")
    return end(state, "limit_reached", "context_window")
