"""The promises about calls that wait for a person, be they an agent's or a sub-agent's."""

from tests.chaos.calls import by_op, stored_calls

PAST = {"approve": "approved", "deny": "denied", "cancel": "cancelled", "delete": "deleted"}


def only_what_was_shown_and_approved_runs(evidence):
    lines = by_op(evidence.ledger)
    for conversation in evidence.conversations:
        for turn in conversation.turns:
            # A delete may hide that an answer was taken.
            granted = [
                each for each in turn.answers if each.verdict == "approve" and (each.taken or conversation.deleted)
            ]
            for call in (call for each in (turn.plan, *turn.plan.children) for call in each.own_calls):
                for line in lines[call.op] if call.tool == "pay" else ():
                    if not any(_covers(answer, line) for answer in granted):
                        yield f"pay {line.input} {line.what} at {line.at:.2f}, and the answers were {turn.answers}"


def results_list_the_denials(evidence):
    unrun = (call for call in stored_calls(evidence) if call.outcome == "not_run")
    refused = {call.op for call in unrun if "was denied" in call.reports[0].content}
    for conversation in evidence.conversations:
        for turn in (turn for turn in conversation.turns if turn.result and not turn.steers):
            listed = {each.input["op"] for each in turn.result.denials}
            denied = {each.input["op"] for each in turn.answers if each.verdict == "deny"}
            told = {op for op in refused if op.startswith(f"{turn.plan.id}/")}
            if not told <= listed <= denied:
                yield f"{turn.plan.id} lists the denials {listed}; a person denied {denied}, and the model got {told}"


CHECKS = [only_what_was_shown_and_approved_runs, results_list_the_denials]


def fates(evidence):
    for turn in evidence.turns.values():
        for answer in {answer.call_id: answer for answer in turn.answers}.values():
            fate = PAST[answer.verdict] if answer.taken or answer.verdict == "delete" else "answered too late"
            yield f"{fate} in a sub-agent" if "/" in answer.call_id else fate


def _covers(answer, line):
    same_call = answer.call_id.rpartition("/")[2] == line.call.rpartition("/")[2]
    return same_call and answer.input == line.input and answer.sent_at <= line.at
