"""Folding a log into turns and rows, in one pass."""

from collections import deque
from typing import Any

import msgspec
from msgspec import Raw

from turnfleet.cli.timeline.rows import Row, Totals, Turn
from turnfleet.cli.view import arguments
from turnfleet_broker import records
from turnfleet_broker.records import Entry
from turnfleet_broker.results import add_costs
from turnfleet_broker.transcript import call_id, read_blocks, result_text, text_of

_EXCERPT = 300
_Paid = records.Replied | records.StepAbandoned | records.Summarised


class Timeline:
    """Keeps the `last` turns, or all."""

    def __init__(self, last: int | None = None) -> None:
        self.turns: deque[Turn] = deque()
        self.totals = Totals()
        self._last = last
        self._open: dict[str, Row] = {}
        """Steps, calls and summaries that have not ended, by id."""
        self._uses: dict[str, tuple[str, str]] = {}
        """The name and the input of each call of the latest reply."""
        self._steps = self._imported = 0
        self._at = 0.0

    def add(self, entry: Entry) -> None:
        self._at, record = entry.at, entry.record
        for fold in self._turns, self._model_calls, self._tool_calls, self._moments:
            fold(record)

    def _turns(self, record: records.Record) -> None:
        match record:
            case records.TurnStarted():
                self.totals.turns += 1
                self._steps = 0
                said = {"idle": "(the idle timeout)", "person": f"{record.author}: {_said(record.content)}"}
                input = "(compact)" if record.compact is not None else said.get(record.kind) or _said(record.content)
                self.turns.append(
                    Turn(id=record.turn, number=self.totals.turns, agent=record.agent, input=input, start=self._at)
                )
                while self._last and self.turns[0].number <= self.totals.turns - self._last:
                    self.turns.popleft()
            case records.TurnEnded(result=result) if record.turn == self._turn().id:
                turn = self._turn()
                turn.end, turn.status, turn.reason = self._at, result.status, result.reason
                turn.text, turn.cost_usd = result.text[:_EXCERPT], result.cost_usd
                for row in turn.rows:
                    if row.end is None and row.kind != "summary":  # those may outlast the turn
                        row.end, row.outcome = self._at, "cut off"
            case records.TurnEnded(result=result):
                self._moment("another message ended", f"{result.status}: {result.reason}")

    def _model_calls(self, record: records.Record) -> None:
        match record:
            case records.StepStarted():
                self._steps += 1
                self.totals.steps += 1
                row = self._begin("step", record.attempt, f"step {self._steps}")
                row.running_from, row.reason, row.model = self._at, record.reason, record.model
            case records.Replied():
                blocks = read_blocks(record.content)
                self._end_paid(record.attempt, record, record.stop_reason).output = text_of(blocks)[:_EXCERPT]
                uses = enumerate(block for block in blocks if block.type == "tool_use")
                self._uses = {call_id(record.attempt, at): (use.name, _input(use.input)) for at, use in uses}
                for call in self._uses.keys() & self._open.keys():
                    self._open[call].name, self._open[call].input = self._uses[call]
            case records.StepAbandoned():
                self._end_paid(record.attempt, record, record.cause).problem = record.detail or record.cause
            case records.SummaryStarted():
                row = self._begin("summary", record.id, f"summary ({record.kind})")
                row.running_from, row.reason = self._at, f"of {record.tokens:,} tokens"
            case records.Summarised():
                outcome = "ok" if record.text else "failed" if record.problem else "given up"
                self._end_paid(record.id, record, outcome).problem = record.problem

    def _tool_calls(self, record: records.Record) -> None:
        match record:
            case records.CallDispatched():
                self._call(record.call)
            case records.ApprovalRequested():
                self._call(record.call).reason = f"needs approval: {record.reason}"
            case records.ApprovalAnswered():
                row = self._call(record.call)
                verdict = f"{'approved' if record.approved else 'denied'}{_by(record.by)}"
                self._moment(verdict, ": ".join(filter(None, (row.name, record.reason))))
            case records.CallStarted():
                row = self._call(record.call)
                row.name, row.input, row.running_from = record.name, _input(record.input), row.running_from or self._at
            case records.CallRequeued():
                self._moment("requeued", f"{self._call(record.call).name}: {record.reason}")
            case records.ChildEnded():
                self._call(record.call).cost_usd = record.result.cost_usd
                self._pay(record.result.cost_usd)
            case records.CallEnded() if self.totals.turns:  # else it is part of a starting history
                row, said = self._call(record.call), result_text(record.content)[:_EXCERPT]
                row.name, row.end, row.outcome = record.name, self._at, record.outcome
                row.output, row.problem = (said, "") if record.outcome == "ok" else ("", said)
                del self._open[record.call]

    def _moments(self, record: records.Record) -> None:
        match record:
            case records.Transition():
                row = self._moment(record.name, f"to {record.model}" * bool(record.model), "transition")
                row.end = self._at + record.delay
            case records.Notice() if record.code != "context":
                rows = self._turn().rows
                if rows and (rows[-1].kind, rows[-1].name) == ("transition", record.code):
                    rows[-1].reason = record.message
                else:
                    self._moment(record.code, record.message)
            case records.Edited() if record.trigger:
                sizes = f"{record.before:,} → {record.after:,} tokens ({record.trigger})"
                self._moment(record.stage, sizes, "compaction")
            case records.Edited():
                self._moment(record.stage, "what the model sees was edited", "compaction")
            case records.Imported():
                self._imported += 1
                rows = self._turn().rows
                (rows[-1] if rows else self._moment("history", "")).reason = f"messages given: {self._imported:,}"
            case _ if told := _told(record):
                self._moment(*told)

    def _turn(self) -> Turn:
        if not self.turns or (self.turns[-1].id and self.turns[-1].end is not None):
            self.turns.append(Turn(start=self._at))
        return self.turns[-1]

    def _begin(self, kind: Any, id: str, name: str) -> Row:
        row = self._open[id] = Row(kind=kind, id=id, name=name, start=self._at)
        self._turn().rows.append(row)
        return row

    def _call(self, call: str) -> Row:
        if call not in self._open:
            self.totals.calls += 1
            name, input = self._uses.get(call, ("call", ""))
            self._begin("call", call, name).input = input
        return self._open[call]

    def _end_paid(self, id: str, record: _Paid, outcome: str) -> Row:
        if id not in self._open:  # a summary of a reply's calls logs no start, nor does a corrupt entry
            self._begin("summary" if isinstance(record, records.Summarised) else "step", id, "model call")
        row = self._open.pop(id)
        row.end, row.outcome, row.usage, row.cost_usd = self._at, outcome, record.usage, record.cost_usd
        self._pay(record.cost_usd)
        return row

    def _pay(self, cost: float | None) -> None:
        self.totals.cost_usd = add_costs(self.totals.cost_usd, cost)
        if self.turns[-1].end is None:
            self.turns[-1].cost_usd = add_costs(self.turns[-1].cost_usd, cost)

    def _moment(self, name: str, reason: str, kind: Any = "note") -> Row:
        row = Row(kind=kind, name=name, start=self._at, end=self._at, reason=reason[:_EXCERPT])
        self._turn().rows.append(row)
        return row


def _told(record: records.Record) -> tuple[str, str] | None:
    """The records that need no more than a name and a reason."""
    match record:
        case records.Stop():
            return "stop", f"{record.status}: {record.reason}"
        case records.Queued():
            return "message queued", f"for {record.agent}" * bool(record.agent)
        case records.TurnJoined():
            return "message joined", _said(record.content)
        case records.Commanded():
            return "command", f"/{record.name.removeprefix('/')}"
        case records.Answered() if record.verdict != "allow":
            return record.hook, f"{record.verdict}: {record.text}"
        case records.InputRequested():
            return "question", f"{record.name}: {record.message}"
        case records.InputAnswered():
            return "answered", ""
        case records.LateResult():
            return "late result", f"{record.name}: {record.outcome}: {result_text(record.content)}"
        case records.HandedOver():
            return f"handed over{_by(record.by)}", record.reason
        case records.HandedBack():
            return f"handed back{_by(record.by)}", record.note
        case records.Forked():
            return "forked", f"all above was copied from {record.source}"
        case records.ModelSet():
            return "model set", record.model or "the agent's own"
        case records.ThinkingStripped() | records.ThinkingUnbound():
            return "thinking dropped", record.reason
        case records.Corrupt():
            return "corrupt", "an entry of the log cannot be read"
    return None


def _said(content: Raw) -> str:
    return " ".join(block.text[:_EXCERPT] or f"[{block.type}]" for block in read_blocks(content))[:_EXCERPT]


def _input(input: Raw) -> str:
    value = msgspec.json.decode(input)
    return arguments(value if isinstance(value, dict) else {"input": value})[:_EXCERPT]


def _by(who: str) -> str:
    return f" by {who}" if who else ""
