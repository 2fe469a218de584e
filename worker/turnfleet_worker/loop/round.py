"""The calls of the latest attempt, and how far each has come."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec import Raw
from msgspec.structs import replace

from turnfleet_broker import records
from turnfleet_broker.records import Traits
from turnfleet_broker.results import SIBLING_FAILED, SIBLING_UNKNOWN, Outcome
from turnfleet_broker.transcript import Block, call_id
from turnfleet_worker.loop.observations import Announced, Classified
from turnfleet_worker.loop.slices import PerTurn, on

if TYPE_CHECKING:
    from turnfleet_worker.loop.state import State

_DELAY_SECONDS = 1
"""A call that has been queued for this long is worth telling the listeners about, if its pool is empty."""
_CUT_OFF = "your reply was cut off ({}), so its calls may be incomplete; make them again, smaller if need be"


@dataclass(slots=True)
class Call:
    id: str
    use: Block | None = None
    """Unknown after a takeover, for a call that was dispatched mid-stream."""
    rewritten: str = ""
    """The input as the policy wants it."""
    traits: Traits | None = None
    schema: str = ""
    problem: str = ""
    pool: str = ""
    key: str = ""
    dispatched: bool = False
    dispatched_at: float = 0
    ended_at: float = 0
    queued_at: float = 0
    """Zero unless it is waiting for a worker."""
    asked_at: float = 0
    """When the caller was asked to run it."""
    look_at: float = 0
    """When to see whether its pool has a worker. Zero once listeners have been told that it has none."""
    outcome: Outcome | None = None
    changes: records.Changes | None = None

    @property
    def waiting(self) -> bool:
        return not (self.dispatched or self.outcome)

    @property
    def final_use(self) -> Block:
        assert self.use
        return replace(self.use, input=Raw(self.rewritten.encode())) if self.rewritten else self.use


@dataclass(slots=True)
class Calls(PerTurn):
    """Those of the latest attempt."""

    by_id: dict[str, Call] = field(default_factory=dict)
    in_order: list[Call] = field(default_factory=list)
    unended: dict[str, Call] = field(default_factory=dict)
    """Those of `in_order` that have no outcome, in the same order."""
    halt: str = ""
    """Why no further call starts."""
    halt_writes: str = ""
    replied_at: float = 0

    @property
    def open(self) -> bool:
        return bool(self.unended)

    @on(records.StepStarted, records.StepAbandoned)
    def forget(self, record: object, state: State) -> None:
        self.by_id, self.in_order, self.unended, self.halt, self.halt_writes = {}, [], {}, "", ""

    @on(Announced)
    def announce(self, record: Announced, state: State) -> None:
        if state.step.open and record.attempt == state.step.attempt:
            self._add(record.attempt, record.use)

    @on(records.Replied)
    def list_all(self, record: records.Replied, state: State) -> None:
        self.in_order, self.unended, self.replied_at = [], {}, state.time
        for block in state.step.blocks:
            if block.type == "tool_use":
                self._add(record.attempt, block)
        for position, problem in record.broken_inputs.items():
            self.in_order[position].problem = problem
        if record.stop_reason not in ("tool_use", "end_turn"):
            self.halt = self.halt or _CUT_OFF.format(record.stop_reason)

    @on(Classified)
    def classify(self, record: Classified, state: State) -> None:
        call = self.by_id[record.call]
        call.traits, call.pool, call.problem = record.traits, record.pool, call.problem or record.problem
        call.schema = record.schema

    @on(records.Answered)
    def rewrite(self, record: records.Answered, state: State) -> None:
        if record.hook == "can_use_tool" and state.step.owns(record.subject):
            call = self._call(record.subject)
            if call.waiting and call.rewritten != record.input:
                call.rewritten, call.traits = record.input, None

    @on(records.CallDispatched)
    def dispatch(self, record: records.CallDispatched, state: State) -> None:
        call = self._call(record.call)
        call.traits, call.pool, call.key = record.traits, record.pool, record.key
        call.dispatched_at = call.queued_at = state.time
        call.dispatched, call.look_at = True, call.queued_at + _DELAY_SECONDS

    @on(records.CallStarted)
    def start(self, record: records.CallStarted, state: State) -> None:
        call = self._call(record.call)
        call.queued_at, call.asked_at = 0, state.time * record.by_caller

    @on(records.CallRequeued)
    def requeue(self, record: records.CallRequeued, state: State) -> None:
        call = self._call(record.call)
        call.queued_at, call.look_at = state.time, state.time + _DELAY_SECONDS

    @on(records.CallDelayed)
    def delay(self, record: records.CallDelayed, state: State) -> None:
        # A dead worker's offer lasts a while, so look again, each time after twice as long.
        call = self._call(record.call)
        call.look_at = 2 * state.time - call.queued_at if record.pool_served else 0

    @on(records.ChildEnded)
    def hear_of_child(self, record: records.ChildEnded, state: State) -> None:
        for call in record.result.unknown_calls:
            self.halt_writes = self.halt_writes or SIBLING_UNKNOWN % (call.name, "by a sub-agent")

    @on(records.CallRefused)
    def refuse(self, record: records.CallRefused, state: State) -> None:
        self._call(record.call).traits = record.traits

    @on(records.CallEnded)
    def settle(self, record: records.CallEnded, state: State) -> None:
        if not (call := self.by_id.get(record.call)):
            return
        self.unended.pop(call.id, None)
        call.outcome, call.queued_at, call.ended_at, call.changes = record.outcome, 0, state.time, record.changes
        if record.outcome != "ok" and call.traits and call.traits.abort_siblings:
            self.halt = self.halt or SIBLING_FAILED % (record.name, record.use_id)
        if record.outcome == "unknown":
            self.halt_writes = self.halt_writes or SIBLING_UNKNOWN % (record.name, record.use_id)

    def _add(self, attempt: str, use: Block) -> None:
        call = self._call(call_id(attempt, len(self.in_order)))
        call.use = use
        self.in_order.append(call)
        if not call.outcome:
            self.unended[call.id] = call

    def _call(self, id: str) -> Call:
        if (call := self.by_id.get(id)) is None:
            call = self.by_id[id] = Call(id)
        return call
