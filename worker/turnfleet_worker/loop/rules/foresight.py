"""Beside each step: tells listeners how full the window is, and has digests ready before they are needed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.context import collapse
from turnfleet_worker.context.outline import Outline
from turnfleet_worker.context.summaries import MAX_FAILURES, PATIENCE_SECONDS
from turnfleet_worker.context.window import Window, level
from turnfleet_worker.loop.actions import Action, Log, Summarise
from turnfleet_worker.loop.rules.compaction import cheap_stages

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State

# Shares of the threshold.
_NEAR = 0.6
_LOOK_EVERY = 0.05


def look_ahead(state: State, agent: Agent) -> list[Action]:
    window, size, summaries = state.windows.of(state, agent), state.history.size(state), state.summaries
    actions: list[Action] = []
    left, low = round(max(0, 1 - size / window.tokens), 3), size >= window.warning
    notice = records.Notice("context_low" if low else "context", f"{left:.0%} of the context window is left.", left)
    if level(notice) != state.windows.told:
        actions.append(Log(notice, reason="the window's fill has changed"))
    if summaries.failures >= MAX_FAILURES and summaries.tried_this_turn and not summaries.told:
        message = f"No more summaries in this turn: {summaries.failures} in a row have failed ({summaries.problem})."
        actions.append(Log(records.Notice("compaction_failing", message), reason="the breaker is open"))

    # Planning reads the whole history, so it is done only as often as it could come out differently.
    stride = _LOOK_EVERY * window.threshold
    grown = size // stride != state.history.size(state, state.history.unsent_tokens) // stride
    busy = summaries.background and state.time - summaries.background_since < PATIENCE_SECONDS
    near = size > _NEAR * window.threshold and (grown or summaries.fresh or size > window.threshold - stride)
    if near and agent.compaction.auto and summaries.allowed and not busy:
        actions += _prepare(state, agent, window)
    return actions


def _prepare(state: State, agent: Agent, window: Window) -> list[Action]:
    summaries, threshold = state.summaries, window.threshold
    outline = cheap_stages(state, agent, window, "", 0, digests=False)
    if outline.size <= _NEAR * outline.size_before:  # at this rate, clearing results will do
        return []
    if span := collapse.next_span(outline, summaries.digests):
        tokens = Outline(state, window).weigh(span)
        return [Summarise("digest", span[0].number, span[-1].number, tokens, reason="the threshold is near")]
    # Digests pile up. Once they leave little room, the next compaction will be the memory's.
    digested = [item for item in outline.old if item.kind == collapse.STAGE]
    last = max([each.last for each in summaries.digests] + [item.number for item in digested], default=0)
    collapse.plan(outline, "", summaries.digests)
    if outline.size > _NEAR * threshold and last > (summaries.memory.last if summaries.memory else 0):
        tokens = Outline(state, window).weigh(item for item in outline.items if item.number <= last)
        return [Summarise("memory", 0, last, tokens, reason="the digests leave little room")]
    return []
