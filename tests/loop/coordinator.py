"""The driver's loop around the real `fold`, `decide` and `build_request`, one move at a time and without I/O.

An action goes to its real handler, unless it has a stand-in here. Only those that do I/O need one.
"""

from contextlib import suppress
from typing import NamedTuple

import msgspec

from tests.loop import model
from turnfleet.testing import check_request
from turnfleet_broker import records
from turnfleet_broker.runtime.batch import Batch
from turnfleet_broker.transcript import INTERRUPTED
from turnfleet_worker.effects import HANDLERS
from turnfleet_worker.loop import actions
from turnfleet_worker.loop.decide import decide
from turnfleet_worker.loop.observations import Announced, Streaming, Summarising
from turnfleet_worker.loop.state import State, fold, observe
from turnfleet_worker.model.draft import Draft
from turnfleet_worker.model.request import build_request
from turnfleet_worker.model.sse import Parser


class Sent(NamedTuple):
    body: dict
    seen: int
    """How many log entries it was built from."""


class Coordinator:
    def __init__(self, world, agent):
        self.world, self.broker, self.agent = world, world.broker, agent
        self.state, self.seen = State(), 0
        self.draft = self.summary = None
        self._reports, self._after_commit = [], []
        self.hear(len(self.broker.log))

    def hear(self, count):
        for entry in self.broker.log[self.seen : self.seen + count]:
            fold(self.state, entry)
            self.seen += 1

    def advance(self):
        """Decide on what has been heard so far, which may be stale."""
        batch, self._after_commit = Batch(), []
        for action in decide(self.state, self.agent):
            if action.at <= self.broker.now and not batch.releases:
                self._perform(action, batch)
        reports = [] if batch.releases else self._reports
        for record in reports:
            batch.log(record)
        if batch.operations:
            applied = self.broker.commit(self.seen, batch)
            self.hear(len(self.broker.log))
            if applied:
                reports.clear()
                for callback in self._after_commit:
                    callback()

    def read_stream(self, count):
        chunk, self._events[:count] = b"".join(self._events[:count]), []
        self.draft.feed(Parser().feed(chunk))
        for use in self.draft.take_uses():
            self.observe(Announced(self._attempt, use))
        if self.draft.complete and self.draft.stop_reason in self._discard_on:
            self.break_stream(self.draft.stop_reason)
        elif self.draft.complete:
            self._end_stream(self.draft.reply())

    def break_stream(self, cause):
        self._end_stream(records.StepAbandoned(self._attempt, cause, "the model failed"))

    def end_summary(self, text="", problem=""):
        self.report(records.Summarised(self.summary.id, text, problem))
        self.summary = None

    # What real handlers use of a driver.

    def observe(self, observation):
        observe(self.state, observation)

    def report(self, record):
        self._reports.append(record)

    def after_commit(self, callback):
        self._after_commit.append(callback)

    def _perform(self, action, batch):
        if stand_in := STAND_INS.get(type(action)):
            stand_in(self, action, batch)
            return
        with suppress(StopIteration):
            HANDLERS[type(action)](self, action, batch).send(None)
            raise AssertionError(f"{type(action).__name__} does I/O, and needs a stand-in")

    def _step(self, action, batch):
        def send():
            self.observe(Streaming())
            request = build_request(self.state, self.agent, action)
            body = msgspec.json.decode(request.body)
            check_request(body, request.headers)
            self.world.requests.append(Sent(body, self.seen))
            self._attempt, self._events = attempt, model.stream(self.world.random, body, request.headers)
            self.draft, self._discard_on = Draft(attempt, self.state.history.use_ids), action.discard_on

        attempt = self._new_id()
        batch.log(records.StepStarted(attempt, action.reason, action.model))
        self.after_commit(send)

    def _summarise(self, action, batch):
        def begin():
            self.observe(Summarising())
            self.summary = started

        assert action.kind == "full", "these conversations are too short for background summaries"
        started = records.SummaryStarted(self._new_id(), action.kind, action.first, action.last, action.tokens)
        batch.log(started)
        self.after_commit(begin)

    def _new_id(self):
        return f"{self.world.random.getrandbits(32):08x}"

    def _interrupt(self, action, batch):
        if self.summary:
            self.end_summary()
        if self.draft:
            self._end_stream(self.draft.reply(INTERRUPTED))

    def _end_stream(self, record):
        self.report(record)
        self.draft = None


STAND_INS = {
    actions.Step: Coordinator._step,
    actions.Summarise: Coordinator._summarise,
    actions.Interrupt: Coordinator._interrupt,
    actions.CheckPool: lambda self, action, batch: batch.log(records.CallDelayed(action.call, True)),
    actions.End: lambda self, action, batch: batch.end(action.result),
}
