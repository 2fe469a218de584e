"""The state that tools and hooks share, and the model and tools that they have chosen."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.loop.slices import on

if TYPE_CHECKING:
    from turnfleet_worker.loop.state import State


@dataclass(slots=True)
class Shared:
    values: dict[str, str] = field(default_factory=dict)
    """Each as JSON."""
    version: int = 0
    """Rises with each change, and with each write that has ended, as that may have changed the world."""
    tools: tuple[str, ...] | None = None
    tools_changed: bool = False
    applied: int = 0
    """How many of the reply's calls have had their changes applied."""

    def encoded(self) -> str:
        pairs = ",".join(f"{records.encode(key).decode()}:{value}" for key, value in self.values.items())
        return pairs and f"{{{pairs}}}"

    @on(records.TurnStarted)
    def inherit(self, record: records.TurnStarted, state: State) -> None:
        self.values |= record.lineage.state if record.lineage else {}

    @on(records.StepStarted)
    def begin(self, record: records.StepStarted, state: State) -> None:
        self.applied, self.tools_changed = 0, False

    @on(records.Replied, records.CallEnded)
    def apply_in_order(self, record: object, state: State) -> None:
        """Whichever call ends first; and not for a reply that may yet be discarded."""
        calls = state.calls.in_order
        while not state.step.open and self.applied < len(calls) and (call := calls[self.applied]).outcome:
            self.applied += 1
            self.version += call.dispatched and not (call.traits and call.traits.read_only)
            self._apply(call.changes, state)

    @on(records.Answered, records.LateResult)
    def apply_at_once(self, record: records.Answered | records.LateResult, state: State) -> None:
        self._apply(record.changes, state)

    def _apply(self, changes: records.Changes | None, state: State) -> None:
        if changes:
            self.version += bool(changes.state)
            self.values = {key: value for key, value in (self.values | changes.state).items() if value is not None}
            if changes.model is not None:
                state.choice.change(changes.model)
            if changes.tools is not None:
                self.tools, self.tools_changed = None if changes.tools == "all" else changes.tools, True
