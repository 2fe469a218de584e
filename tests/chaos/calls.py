"""Each call of a stored reply, with what the fleet said of it beside what the ledger says."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass

from tests.chaos.evidence import TOOL_WORKERS, SeenTurn
from tests.chaos.plan import READS, REPEATABLE
from turnfleet_broker.events import ToolResultEvent

OPENINGS = {"done ": "ok", "Did not run": "not_run", "Had started; outcome unknown": "unknown"}


@dataclass
class StoredCall:
    turn: SeenTurn
    tool: str
    op: str
    reports: list  # its result, then any late one
    lines: list  # of the ledger

    def __str__(self):
        return f"{self.tool} {self.op}"

    @property
    def step(self):
        return self.op.rpartition("/")[0]

    @property
    def is_write(self):
        return self.tool not in READS

    @property
    def may_be_lost(self):
        """Any other call that loses its worker runs again."""
        return self.tool not in (*REPEATABLE, "delegate") or self.tool == "kill_tool_worker"

    @property
    def outcome(self):
        return self.reports[0].outcome if self.reports else None


def by_op(ledger):
    lines = defaultdict(list)
    for line in ledger:
        lines[line.op].append(line)
    return lines


def stored_calls(evidence):
    lines = by_op(evidence.ledger)
    for conversation in evidence.conversations:
        turns, reports = {turn.id: turn for turn in conversation.turns}, defaultdict(list)
        for event in conversation.replay or ():
            if event.type == "tool_result":
                reports[event.tool_use_id].append(event)
        for message in conversation.messages or ():
            calls = [
                StoredCall(turns[message.turn], use["name"], op, reports[use["id"]], lines[op])
                for use in message.content
                # A cancel may have cut the input off.
                if use["type"] == "tool_use" and (op := use["input"].get("op") or use["input"].get("prompt"))
            ]
            yield from calls
            for call in calls:
                if call.tool == "delegate" and call.reports:
                    yield from _writes_of_child(call, lines)


def _writes_of_child(delegate, lines):
    """As far as its report tells of them: it repeats the results in its last reply, and unknown ones are listed."""
    report = delegate.reports[0]
    told = dict(re.findall(r"^(\S+) gave (.*)", report.content, re.MULTILINE)) if report.outcome == "ok" else {}
    for call in delegate.turn.plan.find(delegate.op).child.own_calls:
        if content := told.get(call.op):
            outcome = next((OPENINGS[each] for each in OPENINGS if content.startswith(each)), "error")
        elif re.search(f'^Outcome unknown.*"{call.op}"', report.content, re.MULTILINE):
            outcome, content = "unknown", report.content
        else:
            continue
        if call.is_write:
            result = ToolResultEvent("", report.turn, report.call_id, call.tool, "", outcome, content)
            yield StoredCall(delegate.turn, call.tool, call.op, [result], lines[call.op])


def cause_of_unknown(call, evidence):
    """The fault that struck this call's own worker while it held the call, or None."""
    report = call.reports[0]
    if call.turn.cancelled and "cancelled" in report.content and call.tool != "commit":  # which is let finish
        return "cancel"
    # Without a line, a worker was lost between taking the call and beginning it, and it could be either.
    workers = {line.worker for line in call.lines} or TOOL_WORKERS
    since = call.lines[0].at if call.lines else evidence.requests[call.step][0]
    until = call.turn.heard_at.get(report.call_id, math.inf)
    struck = (each for each in evidence.incidents if workers & {*each.silenced} and each.overlaps(since, until))
    return next((incident.cause for incident in struck), None)
