"""The script of the model: it plays the planned step that a request's history has come to."""

import re
import time

from turnfleet.testing.api import Call, Cut, Fault, Pause, Reply, Thinking

DELTA_SECONDS = 0.02
STEER = re.compile(r"[\w/-]+/steer\b")
REFUSALS = {"overloaded": Fault(529), "server error": Fault(500)}
BREAKS = {"error event": Fault(529), "cut": Cut(), "reset": Cut(clean=False)}


class Model:
    def __init__(self, evidence):
        self._evidence = evidence

    def __call__(self, request):
        turn, step = self._step_for(request.messages)
        asked = self._evidence.requests[step.id]
        asked.append(time.time())
        self._evidence.steers_in_view[step.id].append(STEER.findall(_said_by_user(request.messages)))
        fault = step.fault if len(asked) == 1 else None
        if fault in REFUSALS:
            return REFUSALS[fault]

        # No two attempts say the same, so text that should have been taken back cannot pass for the reply's.
        text = f"{step.id}: take {len(asked)}," + " así va 🎲" * step.words
        if turn.agent == "helper" and not step.calls:  # only so do a sub-agent's results get into its parent's log
            told = zip(turn.own_calls, request.results, strict=True)
            text += "".join(f"\n{call.op} gave {result.text}" for call, result in told)
        parts = [Thinking(f"On {text}")] * step.thinks + [text]
        for call in step.calls:
            tool = call.tool if call.tool in request.tools else "write"  # an old coordinator offers fewer
            parts.append(Call(tool, _input_of(call, take=len(asked))))
        if fault:
            parts += Pause(0.1), BREAKS[fault]
        return Reply(*parts, delay=DELTA_SECONDS, chunk=32)

    def _step_for(self, messages):
        """Not `request.step`: the fleet's own notes, such as late results, look like prompts."""
        replies = 0
        for message in reversed(messages):
            replies += message["role"] == "assistant"
            for block in reversed(message["content"]):
                if turn := self._evidence.turns.get(block.get("text")):
                    return turn.plan, turn.plan.steps[replies]
        raise LookupError("the request holds no turn's input")


def _input_of(call, take):
    if call.child:
        return {"agent": call.child.agent, "prompt": call.op}
    # Each attempt asks for another sum, so the approval of one cannot pass for another's.
    return {"op": call.op, "seconds": call.seconds} | ({"cents": take} if call.tool == "pay" else {})


def _said_by_user(messages):
    blocks = (block for message in messages if message["role"] == "user" for block in message["content"])
    return " ".join(block.get("text", "") for block in blocks)
