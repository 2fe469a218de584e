"""Turns that ask nothing of the model: a person has the conversation, or it has gone idle."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.loop.actions import Action, Consult, Log
from turnfleet_worker.loop.slices import on
from turnfleet_worker.loop.turn import end

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


@dataclass(slots=True)
class Presence:
    handed_over: bool = False
    for_the_person: set[str] = field(default_factory=set)
    """Turns that were sent during a handover. They get no answer, even if it is over when they start."""
    silent: bool = False
    closed: bool = False

    @on(records.HandedOver, records.HandedBack)
    def hand(self, record: object, state: State) -> None:
        self.handed_over = isinstance(record, records.HandedOver)

    @on(records.Queued)
    def queue(self, record: records.Queued, state: State) -> None:
        if record.handed_over:
            self.for_the_person.add(record.turn)

    @on(records.TurnStarted)
    def start(self, record: records.TurnStarted, state: State) -> None:
        self.silent = self.handed_over or record.turn in self.for_the_person

    @on(records.TurnEnded)
    def forget(self, record: records.TurnEnded, state: State) -> None:
        self.for_the_person.discard(record.turn)

    @on(records.Forked)
    def fork(self, record: records.Forked, state: State) -> None:
        self.for_the_person = set()  # they wait in the source alone

    @on(records.Notice)
    def notice(self, record: records.Notice, state: State) -> None:
        self.closed = record.code == "closed" or (self.closed and record.code != "reopened")


def attend(state: State, agent: Agent) -> list[Action] | None:
    turn, presence = state.turn, state.presence
    if turn.kind == "idle":
        if agent.hooks.idle and "idle" not in state.hooks.asked:
            return [Consult("idle", reason="the idle timeout has run out")]
        notice = records.Notice("closed", "The conversation was closed, as it had been idle. A message opens it again.")
        return [Log(notice, reason="idle"), *end(state, "completed", "idle_timeout")]
    if turn.compact is not None:
        return None
    if presence.closed:
        return [Log(records.Notice("reopened", "The conversation is open again."), reason="a message has come")]
    return end(state, "completed", "handed_over") if presence.silent else None
