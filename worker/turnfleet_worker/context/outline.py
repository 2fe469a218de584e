"""A history as it would be after the edits planned so far. Only sizes are worked out; nothing is encoded."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.context.items import Item
from turnfleet_worker.context.size import estimate
from turnfleet_worker.context.window import Window

if TYPE_CHECKING:
    from turnfleet_worker.loop.state import State


_RECENT_SHARE = 0.2


class Outline:
    def __init__(self, state: State, window: Window, *, keep_recent: bool = True) -> None:
        self.window, self.request = window, state.turn.number
        self.items = state.history.items
        self.tokens = {item.number: item.tokens for item in self.items}
        """Zero for an item that would be gone."""
        self.forgotten_to = 0
        self.edits: list[records.Edited] = []
        self._state, self._freed = state, 0
        self.size = self.size_before = state.history.size(state)
        self.old = self.items[: self._recent_from(keep_recent)]
        """All but the recent items, which stay word for word."""

    def weigh(self, items: Iterable[Item]) -> int:
        """As the API would count them. The current request is never replaced, so it weighs nothing."""
        tokens = sum(self.tokens[item.number] for item in items if item.number != self.request)
        return round(tokens * self._state.history.scale)

    def within(self, first: int, last: int) -> list[Item]:
        start = bisect.bisect_left(self.items, first, key=_number)
        return self.items[start : bisect.bisect_right(self.items, last, key=_number)]

    def remove(self, span: records.Span) -> None:
        for item in self.within(span.first, span.last):
            if item.number != self.request:
                self.shrink(item, self.tokens[item.number])
        self._freed -= estimate(span.text.encode()) if span.text else 0

    def shrink(self, item: Item, tokens: int) -> None:
        self.tokens[item.number] -= tokens
        self._freed += tokens

    def add(
        self, stage: str, trigger: str, spans: Sequence[records.Span] = (), results: dict[int, str] | None = None
    ) -> None:
        """Note the edit whose effects have been worked in, if it has any."""
        if spans or results:
            before, self.size = self.size, self._state.history.size(self._state, self._freed)
            self.edits.append(
                records.Edited(stage, tuple(spans), results or {}, self.request, trigger, before, self.size)
            )

    def _recent_from(self, keep_recent: bool) -> int:
        """Even without `keep_recent`, a call to a server tool stays with its result, or until that has come."""
        index, awaiting = len(self.items), self._state.history.on_server.values()
        tokens = _RECENT_SHARE * self.window.threshold if keep_recent else 0
        while index:
            item = self.items[index - 1]
            tokens -= self.weigh([item])
            tied = item.number in awaiting or (index < len(self.items) and self.items[index].joined)
            unseen = keep_recent and not item.accepted and item.number > self.request
            if tokens < 0 and not (tied or unseen):
                break
            index -= 1
        return index


def _number(item: Item) -> int:
    return item.number
