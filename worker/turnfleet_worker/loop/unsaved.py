"""How much of the log a snapshot would save the next coordinator from reading."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args

from turnfleet_broker import records
from turnfleet_worker.loop.slices import on

if TYPE_CHECKING:
    from turnfleet_worker.loop.state import State


_ENTRIES = 400
_LEAST_TOKENS = 10_000


@dataclass(slots=True)
class Unsaved:
    entries: int = 0
    freed_tokens: int = 0

    def is_worth_saving(self, state: State) -> bool:
        return self.entries >= _ENTRIES or self.freed_tokens > max(_LEAST_TOKENS, state.history.tokens // 2)

    @on(*get_args(records.Record))
    def count(self, record: object, state: State) -> None:
        self.entries += 1

    @on(records.Edited)
    def free(self, record: records.Edited, state: State) -> None:
        # The size of a result that was cut is not on record, but it was large.
        self.freed_tokens += record.before - record.after if record.trigger else _LEAST_TOKENS * len(record.results)
