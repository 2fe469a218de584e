"""A model that says random things, and the tools that it may call."""

from operator import itemgetter

from turnfleet import tool
from turnfleet.testing import Call, Reply, Thinking, Unclosed
from turnfleet.testing.api.checks import check_prompt
from turnfleet.testing.api.playback import Playback
from turnfleet_broker.records import encode

CHANCES = {"read_only": 0.6, "concurrency_safe": 0.7, "idempotent": 0.3, "abort_siblings": 0.2}
CUT_SHORT = ["max_tokens"] * 6 + ["refusal", "schema_enforcement_failed", "model_context_window_exceeded", "novel"]


def act(read_only: bool, concurrency_safe: bool, idempotent: bool, abort_siblings: bool) -> None:
    """Never run. Its input chooses its traits."""


TOOLS = [
    tool(act, name=name, interruptible=interruptible, **{trait: itemgetter(trait) for trait in CHANCES})
    for name, interruptible in (("act", True), ("insist", False))
]


def stream(random, body, headers):
    """A reply to this request, as server-sent events."""
    playback = Playback(_reply(random), check_prompt(body, headers, {}), {"input_tokens": 1})
    return [b"data: %b\n\n" % encode(event) for event in playback.cues()]


def _reply(random):
    parts = random.choices([Thinking("Hm"), "Well, now.", " ", {"type": "hologram"}], k=random.randint(0, 3))
    parts += [_call(random) for _ in range(random.choice([0, 1, 3, 4, 6]))]
    if random.random() < 0.2:
        last = random.choice(["And so", Thinking("But"), Call("act", '{"read_')])
        return Reply(*parts, Unclosed(last), stop_reason=random.choice(CUT_SHORT), chunk=100)
    return Reply(*parts, chunk=100)


def _call(random):
    id = f"toolu_{random.randrange(100)}"  # so that some repeat
    if random.random() < 0.1:
        return random.choice([Call("no_such_tool", id=id), Call("act", {"read_only": 7}, id), Call("act", "{]", id)])
    traits = {trait: random.random() < chance for trait, chance in CHANCES.items()}
    return Call(random.choice(["act", "act", "insist"]), traits, id)
