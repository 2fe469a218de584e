"""Summaries that are being made or wait to be used, and the breaker that stops asking for bad ones."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.context.size import estimate
from turnfleet_worker.loop.observations import Summarising
from turnfleet_worker.loop.slices import on

if TYPE_CHECKING:
    from turnfleet_worker.loop.state import State


MAX_FAILURES = 3
PATIENCE_SECONDS = 300
"""For a background summary, whose coordinator may have died."""
_USELESS_SHARE = 0.8


@dataclass(slots=True)
class Summaries:
    digests: list[records.Span] = field(default_factory=list)
    memory: records.Span | None = None
    """The running merge of the digests: all of the conversation up to its `last`."""
    full: records.Span | None = None
    background: records.SummaryStarted | None = None
    background_since: float = 0
    awaited: records.SummaryStarted | None = None
    being_made: bool = False
    fresh: bool = False
    """A digest has come since the last step."""
    failures: int = 0
    problem: str = ""
    tried_this_turn: bool = False
    told: bool = False

    @property
    def allowed(self) -> bool:
        return self.failures < MAX_FAILURES or not self.tried_this_turn

    def is_busy(self, now: float) -> bool:
        return self.background is not None and now - self.background_since < PATIENCE_SECONDS

    @on(records.TurnStarted)
    def start_turn(self, record: records.TurnStarted, state: State) -> None:
        self.tried_this_turn = self.told = self.being_made = False
        self.awaited = self.full = None

    @on(records.Forked)
    def leave_behind(self, record: records.Forked, state: State) -> None:
        self.background = None

    @on(records.StepStarted)
    def step(self, record: records.StepStarted, state: State) -> None:
        self.fresh = False

    @on(records.SummaryStarted)
    def start(self, record: records.SummaryStarted, state: State) -> None:
        if record.kind == "full":
            self.awaited = record
        else:
            self.background, self.background_since, self.tried_this_turn = record, state.time, True

    @on(Summarising)
    def make(self, record: Summarising, state: State) -> None:
        self.being_made = True

    @on(records.Summarised)
    def finish(self, record: records.Summarised, state: State) -> None:
        if (asked := self.awaited) and asked.id == record.id:
            self.awaited, self.being_made = None, False
        elif (asked := self.background) and asked.id == record.id:
            self.background = None
        else:
            return
        if record.problem:
            self.failures, self.problem = self.failures + 1, record.problem
            self.tried_this_turn |= asked.kind == "full"
        elif record.text:
            self.failures = 0
            self._keep(asked, records.Span(asked.first, asked.last, record.text))

    @on(records.Notice)
    def tell(self, record: records.Notice, state: State) -> None:
        self.told |= record.code == "compaction_failing"

    @on(records.Edited)
    def use(self, record: records.Edited, state: State) -> None:
        if record.stage == "collapse":
            self.digests = []
            return
        # A summary of what has since been replaced, forgotten or set aside would bring it back.
        gone = [span for span in record.spans if span.first == 0 or record.stage == "set_aside"]

        def stands(summary: records.Span | records.SummaryStarted | None) -> bool:
            return summary is not None and all(summary.last < each.first or each.last < summary.first for each in gone)

        self.digests = [digest for digest in self.digests if stands(digest)]
        self.memory = self.memory if stands(self.memory) else None
        self.full = self.full if stands(self.full) else None
        self.background = self.background if stands(self.background) else None

    def _keep(self, asked: records.SummaryStarted, span: records.Span) -> None:
        if asked.kind == "digest":
            self.digests.append(span)
            self.fresh = True
        elif asked.kind == "memory":
            self.memory = span
        else:
            self.full = span


def is_useless(text: str, replaces_tokens: int) -> bool:
    return estimate(text.encode()) > _USELESS_SHARE * replaces_tokens
