"""The intake entries that have to wait, because their conversation or the queue is full. They stay in the stream."""

import itertools
import math
import time
from collections import deque

_MOST_CONVERSATIONS = 1000
_MOST_TRIED, _MOST_TRIED_OF_ONE = 256, 32
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0


class Held:
    def __init__(self) -> None:
        self._lines: dict[str, deque[str]] = {}
        self._pause, self._due_at = _SHORTEST_PAUSE, 0.0

    def __len__(self) -> int:
        return sum(map(len, self._lines.values()))

    def __contains__(self, key: str) -> bool:
        return key in self._lines

    @property
    def crowded(self) -> bool:
        """So many are refused that reading on would only add to them."""
        return len(self._lines) >= _MOST_CONVERSATIONS

    @property
    def due_in(self) -> float:
        return max(0, self._due_at - time.monotonic()) if self._lines else math.inf

    def add(self, key: str, entry: str) -> None:
        self._lines.setdefault(key, deque()).append(entry)

    def due(self) -> dict[str, str]:
        """The ids to try again now, in order, each with its conversation."""
        if self.due_in:
            return {}
        each = min(_MOST_TRIED_OF_ONE, max(1, _MOST_TRIED // len(self._lines)))
        lines = itertools.islice(self._lines.items(), _MOST_TRIED)
        return {entry: key for key, line in lines for entry in itertools.islice(line, each)}

    def tried(self, entries: dict[str, str], gone: set[str]) -> None:
        """Those that are not gone let the other conversations' go first next time."""
        for entry, key in entries.items():
            line = self._lines.pop(key)
            if entry in gone:
                line.remove(entry)
            if line:
                self._lines[key] = line
        if entries:
            self._pause = _SHORTEST_PAUSE if gone & entries.keys() else min(2 * self._pause, _LONGEST_PAUSE)
            self._due_at = time.monotonic() + self._pause
