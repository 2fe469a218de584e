"""The scheduler: which of a reply's calls start when, while it streams and after."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec import Raw

from turnfleet_broker import records
from turnfleet_broker.records import Traits, encode
from turnfleet_broker.results import ENDINGS, SIBLING_FAILED, SIBLING_UNKNOWN, Outcome
from turnfleet_broker.transcript import Block, call_id
from turnfleet_worker.loop.actions import Action, CheckPool, Classify, Dispatch, Expire, Log
from turnfleet_worker.loop.observations import Announced, Classified
from turnfleet_worker.loop.slices import PerTurn, on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State

_DELAY_SECONDS = 1
"""A call that has been queued for this long is worth telling the listeners about, if its pool is empty."""
_CUT_OFF = "your reply was cut off ({}), so its calls may be incomplete; make them again, smaller if need be"


@dataclass(slots=True)
class Call:
    id: str
    use: Block | None = None
    """Unknown after a takeover, for a call that was dispatched mid-stream."""
    traits: Traits | None = None
    problem: str = ""
    pool: str = ""
    key: str = ""
    dispatched: bool = False
    queued_at: float = 0
    """Zero unless it is waiting for a worker."""
    look_at: float = 0
    """When to see whether its pool has a worker. Zero once listeners have been told that it has none."""
    outcome: Outcome | None = None


@dataclass(slots=True)
class Calls(PerTurn):
    """Those of the latest attempt."""

    by_id: dict[str, Call] = field(default_factory=dict)
    in_order: list[Call] = field(default_factory=list)
    halt: str = ""
    """Why no further call starts."""
    halt_writes: str = ""

    @property
    def open(self) -> bool:
        return any(call.outcome is None for call in self.in_order)

    @on(records.StepStarted, records.StepAbandoned)
    def forget(self, record: object, state: State) -> None:
        self.by_id, self.in_order, self.halt, self.halt_writes = {}, [], "", ""

    @on(Announced)
    def announce(self, record: Announced, state: State) -> None:
        if state.step.open and record.attempt == state.step.attempt:
            self._add(record.attempt, record.use)

    @on(records.Replied)
    def list_all(self, record: records.Replied, state: State) -> None:
        self.in_order = []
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

    @on(records.CallDispatched)
    def dispatch(self, record: records.CallDispatched, state: State) -> None:
        call = self._call(record.call)
        call.traits, call.pool, call.key = record.traits, record.pool, record.key
        call.dispatched, call.queued_at, call.look_at = True, state.time, state.time + _DELAY_SECONDS

    @on(records.CallStarted)
    def start(self, record: records.CallStarted, state: State) -> None:
        self._call(record.call).queued_at = 0

    @on(records.CallRequeued)
    def requeue(self, record: records.CallRequeued, state: State) -> None:
        call = self._call(record.call)
        call.queued_at, call.look_at = state.time, state.time + _DELAY_SECONDS

    @on(records.CallDelayed)
    def delay(self, record: records.CallDelayed, state: State) -> None:
        # A dead worker's offer lasts a while, so look again, each time after twice as long.
        call = self._call(record.call)
        call.look_at = 2 * state.time - call.queued_at if record.pool_served else 0

    @on(records.CallRefused)
    def refuse(self, record: records.CallRefused, state: State) -> None:
        self._call(record.call).traits = record.traits

    @on(records.CallEnded)
    def settle(self, record: records.CallEnded, state: State) -> None:
        if not (call := self.by_id.get(record.call)):
            return
        call.outcome, call.queued_at = record.outcome, 0
        if record.outcome != "ok" and call.traits and call.traits.abort_siblings:
            self.halt = self.halt or SIBLING_FAILED % (record.name, record.use_id)
        if record.outcome == "unknown":
            self.halt_writes = self.halt_writes or SIBLING_UNKNOWN % (record.name, record.use_id)

    def _add(self, attempt: str, use: Block) -> None:
        call = self._call(call_id(attempt, len(self.in_order)))
        call.use = use
        self.in_order.append(call)

    def _call(self, id: str) -> Call:
        if (call := self.by_id.get(id)) is None:
            call = self.by_id[id] = Call(id)
        return call


def schedule(state: State, agent: Agent) -> list[Action] | None:
    if not (state.step.open or state.calls.open):
        return None
    return list(_starts(state, agent)) or list(watch_queue(state, agent))


def refuse_waiting(state: State, why: str) -> list[Action]:
    return [_refuse(call, why) for call in state.calls.in_order if not call.dispatched and call.outcome is None]


def watch_queue(state: State, agent: Agent) -> Iterator[Action]:
    for call in state.calls.in_order:
        if call.queued_at:
            timeout = agent.limits.queue_timeout
            if call.look_at:
                yield CheckPool(call.id, call.pool, reason="it is still queued", at=call.look_at)
            why = f"no worker of pool {call.pool!r} took it within {timeout:g} s"
            yield Expire(call.id, reason=why, at=call.queued_at + timeout)


def _starts(state: State, agent: Agent) -> Iterator[Action]:
    calls, streaming = state.calls, state.step.open
    if calls.halt:
        yield from () if streaming else refuse_waiting(state, calls.halt)
        return
    if unclassified := [call for call in calls.in_order if call.traits is None and call.outcome is None]:
        yield from (Classify(call.id, call.use, reason="it is new") for call in unclassified if call.use)
        return

    running, alone = 0, False
    for call in calls.in_order:
        if call.outcome:
            continue
        assert call.traits and call.use
        if not call.dispatched:
            # A reply may yet be discarded, so only its leading reads may start before it is in the log.
            if streaming and (call.problem or not call.traits.read_only):
                return
            if running >= agent.limits.concurrent_calls or (running and (alone or not call.traits.concurrency_safe)):
                return
            if why := call.problem or ("" if call.traits.read_only else calls.halt_writes):
                if call.traits.abort_siblings:  # logged, so that a coordinator that takes over knows it too
                    yield Log(records.CallRefused(call.id, call.traits), reason=why)
                yield _refuse(call, why)
                return
            yield Dispatch(
                records.CallDispatched(call.id, call.pool, call.traits, state.unknown.key_for(call.use)),
                records.CallStarted(call.id, call.use.name, call.use.id, call.use.input),
                reason="it may run now",
            )
        running, alone = running + 1, alone or not call.traits.concurrency_safe


def _refuse(call: Call, why: str) -> Action:
    assert call.use
    content = Raw(encode(ENDINGS["not_run"] % why.rstrip(".")))
    return Log(records.CallEnded(call.id, call.use.name, call.use.id, "not_run", content), reason=why)
