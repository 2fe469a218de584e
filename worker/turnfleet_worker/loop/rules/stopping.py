"""Winding up a turn that has been cancelled, or must end for another reason while work is under way."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_broker.transcript import INTERRUPTED
from turnfleet_worker.loop.actions import Action, Interrupt, Log
from turnfleet_worker.loop.rules.calls import refuse_waiting, watch_queue
from turnfleet_worker.loop.slices import PerTurn, on
from turnfleet_worker.loop.turn import end

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State

# Without a note, the model would take up the old request along with the next.
_CANCELLED = "[The user cancelled the request above. Do not go on with it unless they ask again.]"
_INTERRUPTED = "[The reply above was interrupted.]"


@dataclass(slots=True)
class Stopping(PerTurn):
    order: records.Stop | None = None
    ordered_at: float = 0
    corrupt: str = ""

    @on(records.Stop)
    def hear(self, record: records.Stop, state: State) -> None:
        self.order, self.ordered_at = self.order or record, self.ordered_at or state.time

    @on(records.Corrupt)
    def notice(self, record: records.Corrupt, state: State) -> None:
        self.corrupt = state.tail


def wind_up(state: State, agent: Agent) -> list[Action] | None:
    order = state.stopping.order
    if corrupt := state.stopping.corrupt:  # it may be the very entry that we would wait for
        return end(state, "failed", f"log entry {corrupt} is corrupt")
    if order is None:
        return None
    if state.step.open or state.summaries.being_made:
        return [Interrupt(reason=order.reason)]
    if state.calls.open:  # the broker has ended the dispatched ones, except those that must finish
        return [*refuse_waiting(state, order.reason), *watch_queue(state, agent)]
    withdrawn = order.status == "cancelled" and state.turn.asks_model and not order.superseded
    notes = [_INTERRUPTED] * (state.step.stop_reason == INTERRUPTED) + [_CANCELLED] * withdrawn
    logged = [Log(records.Note(note), reason=order.reason) for note in notes]
    return [*logged, *end(state, order.status, order.reason)]
