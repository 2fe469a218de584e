"""What a run prints, and what it keeps when it has failed."""

import textwrap
from collections import Counter, defaultdict

import msgspec

from tests.chaos import approvals, steering, subagents
from tests.chaos.calls import cause_of_unknown, stored_calls

EXAMPLES = 3


def summary(evidence):
    turns = [
        turn.result.status if turn.result else "deleted" if conversation.deleted else "without a result"
        for conversation in evidence.conversations
        for turn in conversation.turns
        if turn.plan != conversation.plan.farewell and not turn.steers
    ]
    steps = [step for turn in evidence.turns.values() for step in turn.plan.steps if evidence.requests[step.id]]
    calls = list(stored_calls(evidence))
    unknown = [cause_of_unknown(call, evidence) or "unexplained" for call in calls if call.outcome == "unknown"]
    tracks = defaultdict(list)
    for _, fault in evidence.faults:
        track, _, kind = fault.partition(": ")
        tracks[track].append(kind)

    yield _counted("turns", turns)
    yield _counted("writes", [str(call.outcome) for call in calls if call.is_write and call.tool != "delegate"])
    yield _counted("unknown outcomes", unknown)
    yield _counted("approvals", list(approvals.fates(evidence)))
    yield _counted("steering inputs", list(steering.fates(evidence)))
    yield _counted("sub-agents", list(subagents.fates(evidence)))
    yield f"{'faults':<18}{len(evidence.faults)}"
    yield from (_counted(f"  {track}", kinds) for track, kinds in sorted(tracks.items()))
    yield _counted("model faults", [step.fault for step in steps if step.fault])
    yield f"{'repeated steps':<18}{sum(len(evidence.requests[step.id]) - 1 for step in steps)}"


def complaints(violations):
    for promise, found in violations.items():
        yield f"VIOLATED, {len(found)} times: {promise}"
        yield from (f"  {line:.300}" for line in found[:EXAMPLES])


def keep(folder, evidence, violations):
    for name, value in (("evidence", evidence), ("violations", violations)):
        (folder / f"{name}.json").write_bytes(msgspec.json.format(msgspec.json.encode(value)))


def _counted(title, names):
    counts = ", ".join(f"{count} {name}" for name, count in Counter(names).most_common())
    return textwrap.fill(f"{title:<18}{len(names)}: {counts}".rstrip(": "), 120, subsequent_indent=" " * 18)
