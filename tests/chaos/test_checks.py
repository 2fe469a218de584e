"""A check that cannot fail proves nothing. Each is shown the record of a sound turn, with one thing wrong."""

import pytest
from msgspec.structs import replace

from tests.chaos import checks, faults, plan
from tests.chaos.evidence import Evidence, Incident, SeenConversation, SeenTurn
from tests.chaos.ledger import Line
from turnfleet import Message, Result
from turnfleet_broker.events import MessageEvent, ResultEvent, TextEvent, ToolResultEvent
from turnfleet_broker.results import CallSummary

OP = "c/0/0/0"


class Record:
    """A turn that asks for one write at time 1, runs it at time 2, and hears of it at time 3."""

    def __init__(self, outcome="ok"):
        planned = plan.Turn("c/0", (plan.Step("c/0/0", (plan.Call("write", OP),)), plan.Step("c/0/1")))
        use = {"type": "tool_use", "id": "use", "name": "write", "input": {"op": OP}}
        asks = Message("t", "assistant", [{"type": "text", "text": "c/0/0: so"}, use])
        ends = Message("t", "assistant", [{"type": "text", "text": "c/0/1: done"}])
        unknown = (CallSummary("call", "write", use["input"], "key"),) * (outcome == "unknown")
        result = Result("completed", "end_turn", unknown_calls=unknown)
        events = [
            TextEvent("", "t", asks.text),
            MessageEvent("", "t", asks),
            ToolResultEvent("", "t", "call", "write", "use", outcome, f"done {OP}"),
            TextEvent("", "t", ends.text),
            MessageEvent("", "t", ends),
            ResultEvent("", "t", result),
        ]
        self.turn = SeenTurn(planned, "t", result=result, heard=[*events], heard_at={"call": 3})
        self.seen = SeenConversation(plan.Conversation("c", (planned,)), [self.turn], False, [asks, ends], events)
        self.evidence = Evidence([self.seen], {planned.id: self.turn})
        self.evidence.requests["c/0/0"].append(1)
        self.evidence.ledger += (Line(what, OP, "call", "key", "tools-0", 2) for what in ("began", "applied"))


FLAWS = {
    checks.every_turn_has_one_result: lambda r: r.seen.replay.append(r.seen.replay[-1]),
    checks.turns_complete_unless_cancelled_or_poisoned: lambda r: setattr(r.turn, "result", Result("failed", "why")),
    checks.turns_run_in_order_and_each_step_once: lambda r: r.seen.messages.append(r.seen.messages[-1]),
    checks.listeners_see_what_is_stored: lambda r: r.turn.heard.insert(0, TextEvent("", "t", "never taken back")),
    checks.no_write_happens_twice: lambda r: r.evidence.ledger.append(r.evidence.ledger[0]),
    checks.reports_match_the_ledger: lambda r: r.evidence.ledger.pop(),
    checks.every_write_is_on_record_and_in_order: lambda r: r.seen.messages[0].content.pop(),
    checks.unknown_outcomes_map_to_faults: lambda r: report(r, "unknown"),
    checks.innocent_calls_succeed: lambda r: report(r, "error"),
    checks.poison_is_set_aside_after_a_few_tries: lambda r: r.evidence.note("poison", ["tools-0"]),
    checks.model_calls_repeat_only_after_a_loss: lambda r: r.evidence.requests["c/0/0"].append(2),
    checks.the_api_rejects_nothing: lambda r: r.evidence.rejected.append("an unanswered call"),
    checks.nothing_crashes: lambda r: r.evidence.mishaps.append("exited with 1"),
    checks.nothing_is_left_over: lambda r: r.evidence.leftovers.append("a key"),
}


def report(record, outcome):
    record.seen.replay[2] = replace(record.seen.replay[2], outcome=outcome)


def test_a_sound_record_passes():
    assert checks.violations(Record().evidence) == {}


@pytest.mark.parametrize("check", checks.CHECKS, ids=lambda check: check.__name__)
def test_each_check_can_fail(check):
    FLAWS[check](record := Record())
    assert list(check(record.evidence))


def test_a_write_that_did_not_run_may_not_be_in_the_ledger():
    assert list(checks.reports_match_the_ledger(Record("not_run").evidence))


@pytest.mark.parametrize(
    ("worker", "at", "explained"),
    [("tools-0", 2.5, True), ("tools-1", 2.5, False), ("tools-0", 1, False), ("tools-0", 4, False)],
)
def test_only_a_fault_of_its_own_worker_and_time_explains_an_unknown_outcome(worker, at, explained):
    evidence = Record("unknown").evidence
    evidence.incidents.append(Incident("kill -9", [worker], False, at, at))
    assert (checks.violations(evidence) == {}) == explained


def test_a_seed_gives_one_plan_with_every_turn_and_every_kind_of_fault():
    tracks = plan.make(7, 100, faults.KINDS, faults.TRACKS)
    assert tracks == plan.make(7, 100, faults.KINDS, faults.TRACKS) != plan.make(8, 100, faults.KINDS, faults.TRACKS)
    assert all({strike.kind for strike in tracks[track]} == set(kinds) for track, kinds in faults.TRACKS.items())
    assert sum(len(each.turns) for strikes in tracks.values() for strike in strikes for each in strike.wave) == 100
