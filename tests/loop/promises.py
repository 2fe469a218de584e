"""What must be true of every world once it has run. Each is judged from the log and the requests alone."""

import itertools
from collections import Counter

from tests.loop.world import CONCURRENT_CALLS, TURNS
from tests.support.fleet import without_breakpoints
from turnfleet_broker import records
from turnfleet_broker.records import CallDispatched, CallEnded, CallStarted, Replied, StepStarted, TurnEnded
from turnfleet_broker.transcript import call_id, position_of, read_blocks

EDITS = records.Pinned | records.ThinkingStripped | records.Edited
PROMISES = []


def promise(check):
    PROMISES.append(check)
    return check


def only(kind, log):
    return [record for record in log if isinstance(record, kind)]


def steps(world):
    """The log, cut where each step starts and each turn that had started ends."""
    step, turn = [], None
    for record in world.records:
        if isinstance(record, records.TurnStarted):
            turn = record.turn
        elif isinstance(record, StepStarted) or (isinstance(record, TurnEnded) and record.turn == turn):
            yield step
            step = []
        step.append(record)


def moments(world, kind):
    """Each record of that kind, with all that came before it in its step."""
    for step in steps(world):
        yield from ((record, step[:index]) for index, record in enumerate(step) if isinstance(record, kind))


def beginnings(world, kind):
    """Without restarts: an idempotent write that was left to finish may do so on another worker."""
    return ((record, before) for record, before in moments(world, kind) if record not in before)


def traits_in(log):
    return {record.call: record.traits for record in only(CallDispatched | records.CallRefused, log)}


@promise
def each_turn_gets_one_result(world):
    assert sorted(ended.turn for ended in only(TurnEnded, world.records)) == sorted(TURNS)


@promise
def each_call_gets_one_result_before_anything_follows_its_reply(world):
    for step in steps(world):
        calls = {dispatched.call for dispatched in only(CallDispatched, step)}
        for reply in only(Replied, step):
            uses = sum(block.type == "tool_use" for block in read_blocks(reply.content))
            calls |= {call_id(reply.attempt, position) for position in range(uses)}
        assert sorted(ended.call for ended in only(CallEnded, step)) == sorted(calls)


@promise
def only_concurrency_safe_calls_overlap_and_not_too_many(world):
    for dispatched, before in moments(world, CallDispatched):
        ended = {record.call for record in only(CallEnded, before)}
        if neighbours := [traits for call, traits in traits_in(before).items() if call not in ended]:
            assert all(traits.concurrency_safe for traits in [*neighbours, dispatched.traits])
            assert len(neighbours) < CONCURRENT_CALLS


@promise
def calls_are_dispatched_once_and_in_order(world):
    for dispatched, before in moments(world, CallDispatched):
        handled = {position_of(record.call) for record in only(CallDispatched | CallEnded, before)}
        assert handled == set(range(position_of(dispatched.call)))


@promise
def no_write_starts_before_its_reply_is_logged_whole(world):
    for dispatched, before in moments(world, CallDispatched):
        if not dispatched.traits.read_only:
            assert [reply.stop_reason for reply in only(Replied, before)] == ["tool_use"]


@promise
def a_side_effect_happens_at_most_once_and_did_not_run_is_true(world):
    traits, starts = traits_in(world.records), Counter(started.call for started in only(CallStarted, world.records))
    assert all(traits[call].read_only or traits[call].idempotent for call, count in starts.items() if count > 1)
    assert not any(starts[ended.call] for ended in only(CallEnded, world.records) if ended.outcome == "not_run")


@promise
def nothing_starts_after_a_sibling_has_aborted(world):
    """A call that never ran stops only those that have not been dispatched."""
    for record, before in beginnings(world, CallDispatched | CallStarted):
        aborting = {call for call, traits in traits_in(before).items() if traits.abort_siblings}
        harmless = {"ok", "not_run"} if isinstance(record, CallStarted) else {"ok"}
        assert {ended.outcome for ended in only(CallEnded, before) if ended.call in aborting} <= harmless


@promise
def no_write_starts_after_one_whose_outcome_is_unknown(world):
    for started, before in beginnings(world, CallStarted):
        if not traits_in(before)[started.call].read_only:
            assert "unknown" not in [ended.outcome for ended in only(CallEnded, before)]


@promise
def nothing_starts_once_a_turn_is_stopping(world):
    order = None
    for record in world.records:
        if isinstance(record, records.Stop):
            order = record
        elif order and isinstance(record, TurnEnded) and record.turn == order.turn:
            assert record.result.status == order.status
            order = None
        assert not (order and isinstance(record, StepStarted | CallDispatched | CallStarted))


@promise
def the_results_name_every_unknown_write(world):
    named = [call.call_id for ended in only(TurnEnded, world.records) for call in ended.result.unknown_calls]
    assert named == [ended.call for ended in only(CallEnded, world.records) if ended.outcome == "unknown"]


@promise
def results_reach_the_model_in_the_order_of_the_calls(world):
    for request in world.requests:
        blocks = [block for message in request.body["messages"] for block in message["content"]]
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        assert answered == [block["id"] for block in blocks if block["type"] == "tool_use"]


@promise
def the_prefix_changes_only_by_a_recorded_edit(world):
    log = world.records
    for earlier, later in itertools.pairwise(world.requests):
        if not only(EDITS, log[earlier.seen : later.seen]):
            old, new = without_breakpoints([earlier.body, later.body])
            assert (new["system"], new["tools"]) == (old["system"], old["tools"])
            assert new["messages"][: len(old["messages"])] == old["messages"]
