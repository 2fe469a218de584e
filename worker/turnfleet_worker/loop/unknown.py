"""Writes whose outcome is unknown. A repeat of one carries its key, so that the service behind it can tell."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from turnfleet_broker import records
from turnfleet_broker.results import CallSummary
from turnfleet_broker.transcript import Block
from turnfleet_worker.loop.slices import on

if TYPE_CHECKING:
    from turnfleet_worker.loop.state import State


@dataclass(slots=True)
class UnknownWrites:
    keys: dict[str, str] = field(default_factory=dict)
    """By tool and input. One is dropped only when a repeat has succeeded."""
    of_turn: dict[str, CallSummary] = field(default_factory=dict)

    def key_for(self, use: Block) -> str:
        return self.keys.get(_identity(use), "") if self.keys else ""

    @on(records.TurnStarted)
    def start(self, record: records.TurnStarted, state: State) -> None:
        self.of_turn = {}
        self.keys |= record.lineage.unknown_keys if record.lineage else {}

    @on(records.ChildEnded)
    def inherit(self, record: records.ChildEnded, state: State) -> None:
        for call in record.result.unknown_calls:
            self.keys[_identity(Block("tool_use", name=call.name, input=Raw(records.encode(call.input))))] = (
                call.idempotency_key
            )
            path = f"{record.call}/{call.call_id}"
            self.of_turn[path] = replace(call, call_id=path)

    @on(records.CallEnded)
    def note(self, record: records.CallEnded, state: State) -> None:
        if record.outcome != "unknown" and not self.keys:
            return
        call = state.calls.by_id.get(record.call)
        if call and call.use and record.outcome == "unknown":
            key = self.keys[_identity(call.final_use)] = call.key or call.id
            self.of_turn[call.id] = CallSummary(call.id, record.name, msgspec.json.decode(call.final_use.input), key)
        elif call and call.use and call.key and record.outcome == "ok":
            self.keys.pop(_identity(call.final_use), None)


def _identity(use: Block) -> str:
    return msgspec.json.encode([use.name, msgspec.json.decode(use.input)], order="sorted").decode()
