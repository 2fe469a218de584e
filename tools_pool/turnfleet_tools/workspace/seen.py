"""What the model has seen of each file. It is kept in `ctx.state`, so that every worker knows it."""

import hashlib
import os
from typing import Any

from turnfleet_tools.context import ToolContext, ToolError

MAX_FILES = 500

_PREFIX = "_seen:"


def digest(data: bytes) -> str:
    """Content, not time: a touched file is unchanged, and one rewritten within a clock tick is not."""
    return hashlib.sha256(data).hexdigest()[:24]


class Seen:
    """A key for each file, since the changes of parallel calls are merged by key."""

    def __init__(self, ctx: ToolContext) -> None:
        self._state = ctx.state

    def was_shown(self, path: str, version: str, lines: str) -> bool:
        record = self._record(path)
        return (record.get("version"), record.get("lines")) == (version, lines)

    def check_current(self, path: str, version: str) -> None:
        if not (record := self._record(path)):
            raise ToolError(f"{path} has not been read. Read it first.")
        if record["version"] != version:
            raise ToolError(f"{path} has changed since it was read. Read it again.")

    def note(self, path: str, version: str, lines: str | None = None) -> None:
        order = {key: record["order"] for key, record in self._state.items() if key.startswith(_PREFIX)}
        order[_key(path)] = latest = max(order.values(), default=0) + 1
        self._state[_key(path)] = {"version": version, "lines": lines, "order": latest}
        for key in sorted(order, key=order.__getitem__)[:-MAX_FILES]:
            del self._state[key]

    def _record(self, path: str) -> dict[str, Any]:
        record: dict[str, Any] = self._state.get(_key(path), {})
        return record


def _key(path: str) -> str:
    return _PREFIX + digest(os.fsencode(path))
