"""Beside each step: tells listeners how full the window is, and has digests ready before they are needed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.context import autocompact, collapse
from turnfleet_worker.context.outline import Outline
from turnfleet_worker.context.window import Window, level
from turnfleet_worker.loop.actions import Action, Log, Step, Summarise
from turnfleet_worker.loop.rules.compaction import cheap_stages

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State

# Shares of the threshold.
_NEAR = 0.6
_LOOK_EVERY = 0.05


def accompany(state: State, agent: Agent, actions: list[Action]) -> list[Action]:
    return _look_ahead(state, agent) + actions if actions and isinstance(actions[-1], Step) else actions


def _look_ahead(state: State, agent: Agent) -> list[Action]:
    window, size = state.windows.of(state, agent), state.history.size(state)
    actions = _tell(state, window, size)
    if agent.compaction.auto and _is_time_to_look(state, window, size):
        actions += _prepare(state, agent, window)
    return actions


def _tell(state: State, window: Window, size: int) -> list[Action]:
    actions: list[Action] = []
    left, low, summaries = round(max(0, 1 - size / window.tokens), 3), size >= window.warning, state.summaries
    notice = records.Notice("context_low" if low else "context", f"{left:.0%} of the context window is left.", left)
    if level(notice) != state.windows.told:
        actions.append(Log(notice, reason="the window's fill has changed"))
    if not (summaries.allowed or summaries.told or summaries.is_busy(state.time)):
        message = f"No more summaries in this turn: {summaries.failures} in a row have failed ({summaries.problem})."
        actions.append(Log(records.Notice("compaction_failing", message), reason="the breaker is open"))
    return actions


def _is_time_to_look(state: State, window: Window, size: int) -> bool:
    """Planning reads the whole history, so it is done only as often as it could come out differently."""
    summaries, stride = state.summaries, _LOOK_EVERY * window.threshold
    if size <= _NEAR * window.threshold or summaries.is_busy(state.time) or not summaries.allowed:
        return False
    grown = size // stride != state.history.size(state, state.history.unsent_tokens) // stride
    return grown or summaries.fresh or size > window.threshold - stride


def _prepare(state: State, agent: Agent, window: Window) -> list[Action]:
    summaries, whole = state.summaries, Outline(state, window)
    outline = cheap_stages(state, agent, window, "", digests=False)
    if outline.size <= _NEAR * outline.size_before:  # at this rate, clearing results will do
        return []
    if span := collapse.next_span(outline, summaries.digests):
        return [Summarise("digest", span[0].number, span[-1].number, whole.weigh(span), reason="the threshold is near")]
    # Digests pile up. Once they leave little room, the next compaction will be the memory's.
    last = collapse.digested_to(outline, summaries.digests)
    merged = whole.within(0, last)
    is_news = last > (summaries.memory.last if summaries.memory else 0) and merged
    collapse.plan(outline, "", summaries.digests)
    if is_news and merged[-1].kind != autocompact.STAGE and outline.size > _NEAR * window.threshold:
        return [Summarise("memory", 0, last, whole.weigh(merged), reason="the digests leave little room")]
    return []
