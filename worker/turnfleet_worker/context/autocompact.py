"""Autocompact: replaces the history by one summary, with a list of what has been done to the world."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.context.items import VERDICTS
from turnfleet_worker.context.outline import Outline
from turnfleet_worker.context.size import estimate
from turnfleet_worker.loop.slices import on

if TYPE_CHECKING:
    from turnfleet_worker.loop.state import State


STAGE = "autocompact"
_MAX_WRITES = 100
_INTRODUCTION = (
    "[The conversation grew too long, so its earlier part is replaced by this summary. "
    "It is a record, not a new request. Go on with the work where it stands.]"
)


@dataclass(slots=True)
class SideEffects:
    """Kept apart from the history, so that no summary can lose one."""

    lines: list[str] = field(default_factory=list)
    count: int = 0
    listed: int = 0
    """The last round that has been looked at."""

    @on(records.Replied, records.CallEnded, records.TurnEnded)
    def note(self, record: object, state: State) -> None:
        for item in state.history.items[-2:]:  # a turn's end may put a note behind its last round
            if item.answers and item.number > self.listed:
                self.listed = item.number
                self._add([answer.verdict for answer in item.answers if answer.had_effect])

    @on(records.LateResult)
    def note_late(self, record: records.LateResult, state: State) -> None:
        self._add([f"a call to {record.name} whose outcome was unknown {VERDICTS[record.outcome]} after all"])

    @on(records.Edited)
    def clear(self, record: records.Edited, state: State) -> None:
        if record.stage == "clear":
            self.lines, self.count = [], 0

    def _add(self, lines: list[str]) -> None:
        if lines:
            self.lines, self.count = [*self.lines, *lines][-_MAX_WRITES:], self.count + len(lines)


def plan(outline: Outline, trigger: str, summary: records.Span, done: SideEffects) -> None:
    parts = (_INTRODUCTION, summary.text, listing(done.lines, done.count, outline.window.scaled(8_000)))
    span = records.Span(0, summary.last, "\n\n".join(filter(None, parts)))
    outline.remove(span)
    outline.add(STAGE, trigger, [span])


def listing(verdicts: list[str], count: int, tokens: int) -> str:
    """Of `count` side effects, the latest that fit into that many tokens, and one at least."""
    lines: list[str] = []
    for verdict in reversed(verdicts):
        if (tokens := tokens - estimate(verdict.encode())) < 0 and lines:
            break
        lines.insert(0, f"- {verdict}")
    earlier = f" ({count - len(lines)} earlier ones are not listed)" * (count > len(lines))
    return "\n".join([f"Calls with side effects that have been made already{earlier}:", *lines]) if lines else ""
