"""The evidence of single turns in which nothing went wrong, for the tests of the checks to spoil."""

from tests.chaos import plan
from tests.chaos.evidence import Answer, Evidence, SeenConversation, SeenTurn
from tests.chaos.ledger import Line
from turnfleet import Message, Result
from turnfleet_broker.events import MessageEvent, ResultEvent, TextEvent, ToolResultEvent, TurnStartedEvent
from turnfleet_broker.results import CallSummary

OP = "c/0/0/0"
CHILD_OP = f"{OP}/0/0"
STEER = "c/0/steer"


class Record:
    """A turn that asks for one write at time 1, runs it at time 2, and hears of it at time 3."""

    call, input, content = plan.Call("write", OP), (("op", OP),), f"done {OP}"
    runs = OP

    def __init__(self, outcome="ok"):
        planned = plan.Turn("c/0", (plan.Step("c/0/0", (self.call,)), plan.Step("c/0/1")))
        use = {"type": "tool_use", "id": "use", "name": self.call.tool, "input": dict(self.input)}
        asks = Message("t", "assistant", [{"type": "text", "text": "c/0/0: so"}, use])
        ends = Message("t", "assistant", [{"type": "text", "text": "c/0/1: done"}])
        unknown = (CallSummary("call", "write", use["input"], "key"),) * (outcome == "unknown")
        result = Result("completed", "end_turn", unknown_calls=unknown)
        events = [
            TextEvent("", "t", asks.text),
            MessageEvent("", "t", asks),
            ToolResultEvent("", "t", "call", self.call.tool, "use", outcome, self.content),
            TextEvent("", "t", ends.text),
            MessageEvent("", "t", ends),
            ResultEvent("", "t", result),
        ]
        self.turn = SeenTurn(planned, "t", result=result, ended_at=4, heard=[*events], heard_at={"call": 3})
        self.seen = SeenConversation(plan.Conversation("c", (planned,)), [self.turn], False, [asks, ends], events)
        self.evidence = Evidence([self.seen], {planned.id: self.turn})
        self.evidence.requests["c/0/0"].append(1)
        for what in ("began", "applied"):
            self.evidence.ledger.append(Line(what, self.runs, "call", "key", "tools-0", 2, {"op": self.runs}))


class Delegated(Record):
    """The write is a sub-agent's, and was approved at time 1.5."""

    steps = plan.Step(f"{OP}/0", (plan.Call("pay", CHILD_OP, verdict="approve"),)), plan.Step(f"{OP}/1")
    call, input = plan.Call("delegate", OP, child=plan.Turn(OP, steps, "helper")), (("prompt", OP),)
    content, runs = f"{OP}/1: so\n{CHILD_OP} gave done {CHILD_OP}", CHILD_OP

    def __init__(self):
        super().__init__()
        self.answer = Answer("parent/call", {"op": CHILD_OP}, "approve", 1.5, taken=True)
        self.turn.answers.append(self.answer)
        self.evidence.turns[OP] = SeenTurn(self.call.child)
        self.evidence.requests[f"{OP}/0"].append(1.2)


class Steered(Record):
    """Another input joins after the write, and the last reply answers that one."""

    def __init__(self):
        super().__init__()
        said = Message("s", "user", [{"type": "text", "text": STEER}])
        ends = Message("t", "assistant", [{"type": "text", "text": f"{STEER}/0: done"}])
        joins, shared = TurnStartedEvent("", "s", "clerk", said), ResultEvent("", "s", self.turn.result)
        reply = [TextEvent("", "t", ends.text), MessageEvent("", "t", ends)]
        self.seen.messages[1:], self.seen.replay[3:5] = [said, ends], [joins, *reply, shared]
        self.turn.heard[3:5] = reply
        planned = plan.Turn(STEER, (plan.Step(f"{STEER}/0"),))
        self.steer = SeenTurn(planned, "s", "t", result=shared.result, heard=[joins, *reply, shared])
        self.seen.turns.append(self.steer)
        self.evidence.steers_in_view |= {f"{STEER}/0": [[STEER]], "c/bye/0": [[STEER]]}
