"""Autocompact: replaces the history by one summary, with a list of what has been done to the world."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.context.items import VERDICTS
from turnfleet_worker.context.outline import Outline
from turnfleet_worker.context.size import tail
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
        item = state.history.items[-1] if state.history.items else None
        if item and item.answers and item.number > self.listed:
            self.listed = item.number
            self._add([each.verdict for each in item.answers if each.write and each.outcome != "not_run"])

    @on(records.LateResult)
    def note_late(self, record: records.LateResult, state: State) -> None:
        self._add([f"a call to {record.name} whose outcome was unknown {VERDICTS[record.outcome]} after all"])

    def _add(self, lines: list[str]) -> None:
        if lines:
            self.lines, self.count = [*self.lines, *lines][-_MAX_WRITES:], self.count + len(lines)

    def listing(self, tokens: int) -> str:
        """The latest, as far as they fit."""
        fitting = tail("\n" + "\n".join(f"- {line}" for line in self.lines), tokens).split("\n")[1:]
        fitting = fitting or [f"- {line}" for line in self.lines[-1:]]
        earlier = f" ({self.count - len(fitting)} earlier ones are not listed)" * (self.count > len(fitting))
        return (
            "\n".join([f"Calls with side effects that have been made already{earlier}:", *fitting])
            if self.count
            else ""
        )


def plan(outline: Outline, trigger: str, summary: records.Span, state: State) -> None:
    parts = (_INTRODUCTION, summary.text, state.side_effects.listing(outline.window.scaled(8_000)))
    span = records.Span(0, summary.last, "\n\n".join(filter(None, parts)))
    outline.remove(span)
    outline.add(STAGE, trigger, [span])
