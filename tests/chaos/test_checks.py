"""A check that cannot fail proves nothing. Each is shown the record of a sound turn, with one thing wrong."""

import pytest
from msgspec.structs import replace

from tests.chaos import approvals, checks, faults, plan, steering, subagents
from tests.chaos.evidence import Incident
from tests.chaos.sound import CHILD_OP, OP, STEER, Delegated, Record, Steered
from turnfleet import Result
from turnfleet_broker.events import TextEvent
from turnfleet_broker.results import CallSummary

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
    checks.no_approval_or_sub_agent_outlasts_its_turn: lambda r: r.evidence.still_waiting.append("an approval"),
    checks.nothing_is_left_over: lambda r: r.evidence.leftovers.append("a key"),
}
DELEGATED_FLAWS = [
    (approvals.only_what_was_shown_and_approved_runs, lambda r: r.turn.answers.clear()),
    (approvals.only_what_was_shown_and_approved_runs, lambda r: setattr(r.answer, "verdict", "deny")),
    (approvals.only_what_was_shown_and_approved_runs, lambda r: setattr(r.answer, "taken", False)),
    (approvals.only_what_was_shown_and_approved_runs, lambda r: setattr(r.answer, "sent_at", 2.5)),
    (approvals.only_what_was_shown_and_approved_runs, lambda r: setattr(r.answer, "call_id", "parent/another")),
    (approvals.only_what_was_shown_and_approved_runs, lambda r: r.answer.input.update(cents=2)),
    (approvals.results_list_the_denials, lambda r: tell(r, f"{CHILD_OP} gave Did not run: permission was denied")),
    (
        approvals.results_list_the_denials,
        lambda r: end(r.turn, denials=(CallSummary("call", "pay", {"op": CHILD_OP}),)),
    ),
    (subagents.a_sub_agent_reports_its_own_answer, lambda r: tell(r, "c/0/0/1/1: its sibling's")),
    (subagents.a_sub_agent_reports_its_own_answer, lambda r: report(r, "not_run")),
    (subagents.a_sub_agent_ends_with_its_parent, lambda r: r.evidence.requests[f"{OP}/1"].append(5)),
    (subagents.a_sub_agent_ends_with_its_parent, lambda r: setattr(r.turn, "ended_at", 1.9)),
    (checks.no_write_happens_twice, FLAWS[checks.no_write_happens_twice]),
    (checks.reports_match_the_ledger, FLAWS[checks.reports_match_the_ledger]),
    (checks.every_write_is_on_record_and_in_order, FLAWS[checks.every_write_is_on_record_and_in_order]),
    (checks.unknown_outcomes_map_to_faults, lambda r: tell(r, f"{CHILD_OP} gave Had started; outcome unknown")),
    (checks.innocent_calls_succeed, lambda r: tell(r, f"{CHILD_OP} gave Did not run: for no reason")),
]
STEERED_FLAWS = [
    (steering.a_steering_input_reaches_the_model_once, lambda r: r.evidence.steers_in_view["c/bye/0"][0].append(STEER)),
    (steering.a_steering_input_reaches_the_model_once, lambda r: r.evidence.steers_in_view["c/bye/0"][0].clear()),
    (steering.a_steering_input_reaches_the_model_once, lambda r: r.evidence.steers_in_view.pop(f"{STEER}/0")),
    (steering.a_steering_input_shares_the_result_only_if_it_joined, lambda r: end(r.steer, steps=1)),
    (steering.a_steering_input_shares_the_result_only_if_it_joined, lambda r: r.seen.replay.pop(3)),
    (checks.every_turn_has_one_result, lambda r: r.seen.replay.append(r.seen.replay[-2])),
    (checks.listeners_see_what_is_stored, lambda r: r.steer.heard.pop(1)),
]
CASES = [
    pytest.param(kind, check, flaw, id=f"{kind.__name__}-{check.__name__}")
    for kind, flaws in ((Record, FLAWS.items()), (Delegated, DELEGATED_FLAWS), (Steered, STEERED_FLAWS))
    for check, flaw in flaws
]


def report(record, outcome):
    record.seen.replay[2] = replace(record.seen.replay[2], outcome=outcome)


def tell(record, content):
    record.seen.replay[2] = replace(record.seen.replay[2], content=content)


def end(turn, **fields):
    turn.result = replace(turn.result, **fields)


@pytest.mark.parametrize("kind", [Record, Delegated, Steered])
def test_a_sound_record_passes(kind):
    assert checks.violations(kind().evidence) == {}


@pytest.mark.parametrize(("kind", "check", "flaw"), CASES)
def test_each_check_can_fail(kind, check, flaw):
    flaw(record := kind())
    assert list(check(record.evidence))


def test_no_check_is_spared():
    assert {case.values[1] for case in CASES} == set(checks.CHECKS)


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
