"""The promises about sub-agents. Their writes also pass the checks of any other call."""

from tests.chaos.calls import by_op, stored_calls
from tests.chaos.evidence import COORDINATORS, IN_FLIGHT_SECONDS


def a_sub_agent_reports_its_own_answer(evidence):
    for call in stored_calls(evidence):
        if call.tool == "delegate" and call.reports:
            child, content = call.turn.plan.find(call.op).child, call.reports[0].content
            if call.outcome == "ok" and not content.startswith(f"{child.steps[-1].id}:"):
                yield f"{call} reported {content!r}"
            elif call.outcome == "not_run" and any(line.op.startswith(f"{child.id}/") for line in evidence.ledger):
                yield f"{call} has calls in the ledger, yet reported {content!r}"


def a_sub_agent_ends_with_its_parent(evidence):
    """Only a write that is listed as unknown may come later, or a request from a coordinator that was cut off."""
    lines = by_op(evidence.ledger)
    losses = [each for each in evidence.incidents if each.rewinds or COORDINATORS & {*each.silenced}]
    for parent in (turn for turn in evidence.turns.values() if turn.result):
        unknown = {each.input["op"] for each in parent.result.unknown_calls}
        for step in (step for child in parent.plan.children for step in child.steps):
            for at in evidence.requests[step.id]:
                excused = any(loss.overlaps(parent.ended_at, at) for loss in losses)
                if at > parent.ended_at + IN_FLIGHT_SECONDS and not excused:
                    yield f"{step.id} was asked for {at - parent.ended_at:.2f} s after its parent's result"
            for call in (call for call in step.calls if call.is_write and call.op not in unknown):
                # An idempotent one may have succeeded elsewhere while its first worker was stopped.
                keys = {line.key for line in lines[call.op] if line.what == "applied" and line.at <= parent.ended_at}
                if any(line.key not in keys for line in lines[call.op]):
                    yield f"{call.tool} {call.op} was not done by its parent's result, nor listed there as unknown"


CHECKS = [a_sub_agent_reports_its_own_answer, a_sub_agent_ends_with_its_parent]


def sequences(conversation):
    """Lists of calls whose writes keep their order, each with the op that a stored reply must ask for.

    Sub-agents run side by side, so there is one list without them, and one with the calls of each.
    """
    own = [(call, call.op) for turn in conversation.turns for call in turn.plan.own_calls]
    yield own
    for place, (call, _) in enumerate(own):
        if call.child:
            yield [*own[:place], *((each, call.op) for each in call.child.own_calls), *own[place + 1 :]]


def fates(evidence):
    names = {"ok": "completed", "interrupted": "cancelled"}
    outcomes = {call.op: call.outcome for call in stored_calls(evidence) if call.tool == "delegate"}
    for conversation in evidence.conversations:
        for turn in conversation.turns:
            for child in turn.plan.children:
                if (outcome := outcomes.get(child.id)) and outcome != "not_run":
                    yield names.get(outcome, outcome)
                elif conversation.deleted and evidence.requests[child.steps[0].id]:
                    yield "deleted later" if turn.result else "deleted with the parent's turn open"
