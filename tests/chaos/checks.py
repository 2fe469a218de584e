"""The promises. Each check is a function of the evidence, and yields a line for each violation."""

import itertools
from collections import defaultdict

from tests.chaos import approvals, steering, subagents
from tests.chaos.calls import by_op, cause_of_unknown, stored_calls
from tests.chaos.evidence import COORDINATORS, IN_FLIGHT_SECONDS
from tests.chaos.plan import POISONS, READS, REPEATABLE
from tests.support.fleet import shown

MOST_DEATHS_PER_POISON = 8  # the fleet stops at five, but a failover may make it lose count

CHECKS = [*approvals.CHECKS, *steering.CHECKS, *subagents.CHECKS]


def check(function):
    CHECKS.append(function)
    return function


def violations(evidence):
    return {each.__name__.replace("_", " "): found for each in CHECKS if (found := list(each(evidence)))}


@check
def every_turn_has_one_result(evidence):
    for conversation in evidence.conversations:
        if conversation.deleted:
            continue
        if conversation.replay is None:
            yield f"{conversation.plan.id} could not be read to its end"
        for turn in conversation.turns:
            stored = [event.result for event in _of(turn, conversation.replay) if event.type == "result"]
            if turn.result is None:
                yield f"{turn.plan.id}: its listener got no result"
            elif conversation.replay is not None and stored != [turn.result]:
                yield f"{turn.plan.id}: its listener got {turn.result}, and the log has {stored}"


@check
def turns_complete_unless_cancelled_or_poisoned(evidence):
    for conversation in evidence.conversations:
        for turn in conversation.turns:
            due = ["cancelled" if turn.cancelled else "failed" if turn.plan.calls("kill_coordinator") else "completed"]
            if conversation.deleted and turn.cancel_sent:  # the delete may hide `cancel`'s answer
                due.append("cancelled")
            if any(other.id == turn.steers and other.cancel_sent for other in conversation.turns):
                due.append("cancelled")  # if it has joined, which `steering` looks into
            if turn.result and turn.result.status not in due:
                yield f"{turn.plan.id} is {turn.result.status} ({turn.result.reason}), not {due[0]}"


@check
def turns_run_in_order_and_each_step_once(evidence):
    for conversation in _audited(evidence):
        joined = {steer.id: steer.steers for steer in steering.joined(conversation)}
        ran = [
            turn for turn, _ in itertools.groupby(joined.get(each.turn, each.turn) for each in conversation.messages)
        ]
        if ran != [turn.id for turn in conversation.turns if turn.id in ran]:
            yield f"{conversation.plan.id} ran its turns as {ran}"
        for turn in conversation.turns:
            replies = [reply for reply in _replies(turn, conversation) if not reply.interrupted]
            stored = [reply.text.partition(":")[0] for reply in replies]
            planned = [step.id for step in steering.steps_due(turn, conversation)]
            completed = turn.result and turn.result.status == "completed"
            if stored != (planned if completed else planned[: len(stored)]):
                yield f"{turn.plan.id} has the replies {stored}"


@check
def listeners_see_what_is_stored(evidence):
    for conversation in _audited(evidence):
        for turn, kind in itertools.product(conversation.turns, ("text", "thinking")):
            blocks = [block for reply in _replies(turn, conversation) for block in reply.content]
            stored = "".join(block[kind] for block in blocks if block["type"] == kind)
            # Thinking that a stop cut short has no signature, and is shown but not kept.
            if kind == "thinking" and any(reply.interrupted for reply in _replies(turn, conversation)):
                continue
            readers = {"its listener": turn.heard, "a later reader": _of(turn, conversation.replay)}
            if turn in steering.joined(conversation):  # in the log, the events are those of the turn that it joined
                del readers["a later reader"]
            for who, events in readers.items():
                if (seen := shown(events, kind)) != stored:
                    yield f"{turn.plan.id}: {who} has the {kind} {seen!r}, not {stored!r}"


@check
def no_write_happens_twice(evidence):
    """Also in conversations that were deleted."""
    lines = by_op(evidence.ledger)
    for call in (call for turn in evidence.turns.values() for step in turn.plan.steps for call in step.calls):
        keys = [line.key for line in lines[call.op] if line.what == "began"]
        if call.tool not in REPEATABLE and len(keys) > 1:
            yield f"{call.tool} {call.op} began {len(keys)} times"
        elif call.tool == "upsert" and len(set(keys)) > 1:
            yield f"{call.tool} {call.op} ran under the keys {keys}"


@check
def reports_match_the_ledger(evidence):
    for call in stored_calls(evidence):
        if [report.late for report in call.reports] not in ([False], [False, True]):
            yield f"{call} has the results {[report.outcome for report in call.reports]}"
        for report in call.reports:
            # A read may also have run for a reply that was discarded.
            lines = [line for line in call.lines if call.is_write or line.call == report.call_id]
            effects = {line.key for line in lines if line.what == "applied"}
            is_done = report.outcome == "ok" and call.tool != "delegate"  # which `subagents` looks into
            if is_done and (len(effects) != 1 or report.content != f"done {call.op}"):
                yield f"{call} reported {report.content!r}, and took effect {len(effects)} times"
            # The start of a read does not wait for a replica, so a failover may forget it.
            began = [line for line in lines if call.is_write or not _may_be_forgotten(line, evidence)]
            if report.outcome == "not_run" and began:
                yield f"{call} ran on {began[0].worker}, yet reported {report.content!r}"


@check
def every_write_is_on_record_and_in_order(evidence):
    calls = {call.op: call for call in stored_calls(evidence)}
    lines = by_op(evidence.ledger)
    for sequence in (each for conversation in _audited(evidence) for each in subagents.sequences(conversation)):
        latest = 0
        for planned, asked_by in sequence:
            call = calls.get(planned.op)
            if asked_by not in calls and planned.is_write and lines[planned.op]:
                yield f"{planned.tool} {planned.op} ran, and no stored reply asks for it"
            elif call and call.is_write and call.outcome == "ok" and call.lines:
                if call.lines[0].at < latest:
                    yield f"{call} began before the write ahead of it had taken effect"
                latest = next((line.at for line in call.lines if line.what == "applied"), latest)


@check
def unknown_outcomes_map_to_faults(evidence):
    unknown = defaultdict(list)
    for call in stored_calls(evidence):
        if call.outcome == "unknown":
            unknown[call.turn.plan.id].append(call.op)
            if not cause_of_unknown(call, evidence):
                yield f"{call}: no fault explains {call.reports[0].content!r}"
    for turn in (
        turn for conversation in _audited(evidence) for turn in steering.unjoined(conversation) if turn.result
    ):
        listed = [summary.input["op"] for summary in turn.result.unknown_calls]
        own = {call.op for call in turn.plan.own_calls}
        for ops in (listed, unknown[turn.plan.id]):  # sub-agents end in any order
            ops.sort(key=lambda op, own=own: "" if op in own else op)
        if listed != unknown[turn.plan.id]:
            yield f"{turn.plan.id}: its result lists {listed} as unknown, not {unknown[turn.plan.id]}"


@check
def innocent_calls_succeed(evidence):
    """Through every takeover and deploy, and next to any poison."""
    unknown = [call.op for call in stored_calls(evidence) if call.outcome == "unknown"]
    for _, group in itertools.groupby(stored_calls(evidence), lambda call: call.step):
        calls = list(group)
        if calls[0].turn.cancelled or calls[0].turn.plan.calls("kill_coordinator"):
            continue
        has_veto, halted = any(call.tool == "veto" for call in calls), False
        for place, call in enumerate(calls):
            ahead = calls[:place]
            beside_veto = has_veto and all(each.tool in (*READS, "delegate") for each in (*ahead, call))
            if call.tool != "delegate":  # a sub-agent's unknown write halts all but those that started beside it
                halted |= any(op.startswith(f"{each.op}/") for each in ahead for op in unknown)
            if not call.reports or (has_veto and not call.is_write):
                pass  # such a read may end in any way, depending on when the abort met it
            elif beside_veto and call.outcome in ("ok", "not_run"):
                pass  # a sub-agent starts beside the reads, and is left to finish if it has
            elif call.is_write and (halted or call.turn.plan.find(call.op).verdict == "deny"):
                if call.outcome != "not_run":
                    yield f"{call} should have been held back, and is {call.outcome}"
            elif call.outcome != "ok" and not (call.outcome == "unknown" and call.may_be_lost):
                yield f"{call} reported {call.reports[0].content!r}"
            halted |= call.tool == "veto" or call.outcome == "unknown"


@check
def poison_is_set_aside_after_a_few_tries(evidence):
    poisons = sum(turn.plan.calls(tool) for turn in evidence.turns.values() for tool in POISONS.values())
    deaths = sum(incident.cause == "poison" for incident in evidence.incidents)
    if deaths > MOST_DEATHS_PER_POISON * poisons:
        yield f"{poisons} poisons killed {deaths} workers"


@check
def model_calls_repeat_only_after_a_loss(evidence):
    """So never for a drain, a blocked loop or a lost reply."""
    losses = [each for each in evidence.incidents if each.rewinds or COORDINATORS & {*each.silenced}]
    for step in (step for turn in evidence.turns.values() for step in turn.plan.steps):
        for earlier, later in itertools.pairwise(evidence.requests[step.id][bool(step.fault) :]):
            if not any(loss.overlaps(earlier, later) for loss in losses):
                yield f"{step.id} was asked for at {earlier:.2f}, and again at {later:.2f}"


@check
def the_api_rejects_nothing(evidence):
    yield from evidence.rejected


@check
def nothing_crashes(evidence):
    yield from evidence.mishaps


@check
def no_approval_or_sub_agent_outlasts_its_turn(evidence):
    yield from evidence.still_waiting


@check
def nothing_is_left_over(evidence):
    yield from evidence.leftovers


def _audited(evidence):
    return [conversation for conversation in evidence.conversations if conversation.replay is not None]


def _of(turn, events):
    return [event for event in events or () if event.turn == turn.id]


def _replies(turn, conversation):
    """An input that has joined a turn shares that turn's replies from then on."""
    since = itertools.dropwhile(lambda message: message.turn != turn.id, conversation.messages)
    owner = turn.steers if turn in steering.joined(conversation) else turn.id
    return [message for message in since if (message.turn, message.role) == (owner, "assistant")]


def _may_be_forgotten(line, evidence):
    return any(each.rewinds and each.overlaps(line.at, line.at + IN_FLIGHT_SECONDS) for each in evidence.incidents)
