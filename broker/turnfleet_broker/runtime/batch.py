"""What one commit does, in order. `operations.lua` has the other half of each operation."""

import math

from msgspec.structs import replace

from turnfleet_broker import records, tracing
from turnfleet_broker.connection.commands import Argument
from turnfleet_broker.records import Record, encode
from turnfleet_broker.results import Outcome, Result, Usage


class Batch:
    def __init__(self) -> None:
        self.operations: list[Argument] = []
        self.releases = False
        self.makes_progress = False

    def log(self, record: Record) -> None:
        match record:
            case records.Replied():
                self._add("reply", encode(record))
                self.makes_progress = True
            case records.StepAbandoned():
                self._add("abandon", encode(record), "its reply was discarded")
            case records.Stop():
                self._add("stop", record.status, record.reason)
            case records.SummaryStarted() if record.kind != "full":
                self._add("summary", encode(record), record.id)
            case records.CallEnded():
                self._add("refuse", encode(record), record.call)
            case records.ApprovalRequested():
                self._add("ask", encode(record), record.call)
            case records.ApprovalAnswered():
                self._add("deny", encode(record), record.call)
            case _:
                self._add("log", encode(record))

    def dispatch(
        self, dispatched: records.CallDispatched, started: records.CallStarted, state: str, schema: str, guarded: bool
    ) -> None:
        """`started` travels with the call, and is logged when a worker takes it."""
        self.log(dispatched)
        call = _call(
            started,
            pool=dispatched.pool,
            key=dispatched.key,
            traits=dispatched.traits,
            state=state,
            schema=schema,
            guarded=guarded,
            trace=tracing.current(),
        )
        self._add("dispatch", call, encode(started))

    def spawn(self, started: records.CallStarted, traits: records.Traits, turn: records.TurnStarted) -> None:
        """Start a sub-agent, whose result will end the call."""
        self._add("spawn", _call(started, traits=traits, turn=turn.turn), encode(turn))

    def await_caller(self, started: records.CallStarted, traits: records.Traits, turn: str) -> None:
        self._add("await_caller", _call(started, traits=traits, turn=turn))

    def expect_summary(self, summary_id: str) -> None:
        self._add("summary", "", summary_id)

    def expire(self, call: str, why: str) -> None:
        self._add("expire", call, why)

    def join(self, turn: str) -> None:
        self._add("join", turn)

    def queue_at(self, gate: str, place: float) -> None:
        """Before parking. The lowest place is let through first."""
        self._add("gate", gate, place)

    def park(self, until: float | None) -> None:
        self._release("park", _milliseconds(until))

    def hand_over(self) -> None:
        self._release("hand_over")

    def retain(self, seconds: float | None) -> None:
        """Before the end."""
        self._add("retain", _milliseconds(seconds))

    def chain(self, turn: records.TurnStarted) -> None:
        """Before the end: the input that comes next."""
        self._add("chain", turn.turn, encode(turn))

    def report(self, outcome: Outcome, text: str) -> None:
        """Before a sub-agent's end: the result of its parent's call."""
        self._add("report", outcome, encode(text))

    def end(self, result: Result) -> None:
        # Inputs that joined the turn share its result, but a sum over results must count its cost once.
        self._release("finish", encode(result), encode(replace(result, usage=Usage(), cost_usd=0.0, steps=0)))

    def idle_after(self, seconds: float | None) -> None:
        """Before the end."""
        self._add("idle_after", _milliseconds(seconds))

    def _add(self, operation: str, first: Argument = "", second: Argument = "") -> None:
        self.operations += operation, first, second

    def _release(self, operation: str, *arguments: Argument) -> None:
        self._add(operation, *arguments)
        self.releases = True


def _call(started: records.CallStarted, **details: object) -> bytes:
    """Without what is empty, since Lua decodes and encodes it at each change."""
    given = {name: value for name, value in details.items() if value}
    return encode({"id": started.call, "name": started.name, "use_id": started.use_id, **given})


def _milliseconds(seconds: float | None) -> Argument:
    return "" if seconds is None else math.ceil(seconds * 1000)
