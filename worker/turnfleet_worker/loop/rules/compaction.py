"""Keeps the next request within the window. The stages run cheapest first, and their edits go out together."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.context import autocompact, budget, collapse, microcompact, snip
from turnfleet_worker.context.outline import Outline
from turnfleet_worker.context.window import Window
from turnfleet_worker.loop.actions import Action, Log, Summarise
from turnfleet_worker.loop.slices import PerTurn, on
from turnfleet_worker.loop.turn import end

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


# Shares of the threshold.
_TARGET = 0.75
"""An edit costs the cache, so stages go on until this much is left."""
_WORTH_AN_EDIT = 0.1
_WORTH_WHEN_COLD = 0.05


@dataclass(slots=True)
class Compacting(PerTurn):
    """What has been done since the last reply."""

    edited: bool = False
    summarised: bool = False

    @on(records.Edited)
    def edit(self, record: records.Edited, state: State) -> None:
        self.edited |= bool(record.trigger)
        self.summarised |= record.stage == autocompact.STAGE

    @on(records.Replied)
    def reply(self, record: records.Replied, state: State) -> None:
        self.edited = self.summarised = False


def await_summary(state: State, agent: Agent) -> list[Action] | None:
    """One whose coordinator was lost is simply asked for again."""
    return [] if state.summaries.being_made else None


def trim_results(state: State, agent: Agent) -> list[Action] | None:
    items = state.history.items
    edit = items and items[-1].answers and budget.plan(items[-1], state.windows.of(state, agent), agent.compaction)
    return [Log(edit, reason="a result is oversized")] if edit else None


def by_hand(state: State, agent: Agent) -> list[Action] | None:
    if state.turn.compact is None:
        return None
    outline = Outline(state, state.windows.of(state, agent), keep_recent=False)
    if state.compacting.summarised or not outline.old:
        return end(state, "completed", "compacted" if outline.items else "there is nothing to compact")
    if state.summaries.tried_this_turn and not state.summaries.full:
        return end(state, "failed", f"the summary failed: {state.summaries.problem}")
    return summarise(state, agent, outline, "manual")


def fit(state: State, agent: Agent) -> list[Action] | None:
    window, size = state.windows.of(state, agent), state.history.size(state)
    keep_turns, done = agent.compaction.keep_turns, state.compacting
    if size > window.threshold and agent.compaction.auto and not done.summarised and not _awaits_verdict(state, window):
        return _make_room(state, agent, window)
    if not done.edited:
        if keep_turns and not state.step.attempt and snip.is_overdue(state.history.items, keep_turns):
            snip.plan(outline := Outline(state, window), "keep_turns", keep_turns)
            return logged(outline)
        if (
            agent.compaction.auto
            and size > _WORTH_WHEN_COLD * window.threshold
            and not state.cache.is_warm(state, agent)
        ):
            outline = cheap_stages(state, agent, window, "cold_cache", 0, digests=False)
            if size - outline.size >= _WORTH_WHEN_COLD * window.threshold:
                return logged(outline)
    if size > window.full and not agent.compaction.auto:
        return end(state, "limit_reached", "context_window")
    return None


def cheap_stages(
    state: State, agent: Agent, window: Window, trigger: str, target: float, digests: bool = True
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
    if state.summaries.full:
        autocompact.plan(outline, trigger, state.summaries.full, state)
        return logged(outline)
    window = outline.window
    fits = outline.size + window.summary < window.of_model and trigger != "too_long"
    # The request must be the cached one but for a question at its end, and the answer free text.
    as_cached = state.cache.is_warm(state, agent) and not (
        agent.answer or state.history.on_server or state.history.mismatched
    )
    last = max(item.number for item in outline.old if item.number != outline.request)
    from_cache = fits and as_cached and not state.summaries.failures
    return [Summarise("full", 0, last, outline.weigh(outline.old), from_cache, reason=trigger)]


def logged(outline: Outline) -> list[Action]:
    return [Log(edit, reason=edit.trigger) for edit in outline.edits]


def _make_room(state: State, agent: Agent, window: Window) -> list[Action] | None:
    threshold, summaries = window.threshold, state.summaries
    cheap = cheap_stages(state, agent, window, "threshold", _TARGET * threshold)
    worth_it = cheap.size_before - cheap.size >= _WORTH_AN_EDIT * threshold and not state.compacting.edited
    if worth_it and cheap.size <= _TARGET * threshold and not summaries.full:
        return logged(cheap)
    if summaries.memory and not summaries.full:
        autocompact.plan(remembered := Outline(state, window), "threshold", summaries.memory, state)
        if remembered.size <= _TARGET * threshold:
            return logged(remembered)
    if worth_it and cheap.size <= (1 - _WORTH_AN_EDIT) * threshold and not summaries.full:
        return logged(cheap)
    outline = Outline(state, window)
    if summaries.full or (summaries.allowed and outline.weigh(outline.old) >= 2 * _WORTH_AN_EDIT * threshold):
        return summarise(state, agent, outline, "threshold")
    return logged(cheap) if worth_it else None  # the model's own window may be larger than ours


def _awaits_verdict(state: State, window: Window) -> bool:
    """The new input alone is over the threshold. Give up no history for it before the API has said whether it fits."""
    return any(
        item.number == state.turn.number and not item.accepted and item.tokens > window.threshold
        for item in state.history.items[-2:]
    )
