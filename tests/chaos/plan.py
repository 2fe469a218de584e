"""All that the seed decides. The timing is the machine's, so a seed repeats the plan and not every race."""

import itertools
import random
from dataclasses import dataclass, replace

LEASE_SECONDS = 2
BLOCKED_SECONDS = 1.5 * LEASE_SECONDS

PREFIX = "talk-"  # of every conversation's id, so that any trace of one can be found

READS = ("read", "veto")
REPEATABLE = (*READS, "upsert", "kill_tool_worker")
POISONS = {"coordinator": "kill_coordinator", "tools": "kill_tool_worker"}
MODEL_FAULTS = ("overloaded", "server error", "error event", "cut", "reset")
MODEL_FAULT_RATE = 0.02
VERDICTS = {"approve": 6, "deny": 3, "cancel": 1}  # what a person does when asked for approval, and how often


@dataclass(frozen=True)
class Call:
    tool: str
    op: str
    seconds: float = 0
    verdict: str | None = None  # of `pay`: one of VERDICTS, or "delete"
    child: "Turn | None" = None  # of `delegate`: the sub-agent's turn, whose id is this call's op

    @property
    def is_write(self):
        return self.tool not in READS


@dataclass(frozen=True)
class Step:
    id: str
    calls: tuple[Call, ...] = ()
    thinks: bool = False
    words: int = 1
    fault: str | None = None  # befalls the first request only


@dataclass(frozen=True)
class Turn:
    id: str
    steps: tuple[Step, ...]
    agent: str = "clerk"
    priority: str = "interactive"
    sent_twice: bool = False
    cancel_after: float | None = None
    hang_up_every: int | None = None  # events, after which the listener reconnects
    steer: "Turn | None" = None  # sent after this one; the model drops this turn's plan for it
    steer_after: float = 0

    @property
    def own_calls(self):
        return [call for step in self.steps for call in step.calls]

    @property
    def children(self):
        return [call.child for call in self.own_calls if call.child]

    def calls(self, tool):
        return any(call.tool == tool for call in self.own_calls)

    def find(self, op):
        """Its own call, or a sub-agent's."""
        return next(call for turn in (self, *self.children) for call in turn.own_calls if call.op == op)


@dataclass(frozen=True)
class Conversation:
    id: str
    turns: tuple[Turn, ...]
    zone: int = 0
    starts_after: float = 0
    eager: bool = False  # sends without waiting for results, so its turns queue up
    delete_after: float | None = None  # counted from its last send

    @property
    def farewell(self):
        """Sent when all faults are over. It shows that the conversation still works, and marks its log's end."""
        return Turn(f"{self.id}/bye", (Step(f"{self.id}/bye/0"),))


@dataclass(frozen=True)
class Strike:
    """One fault, and the conversations that start just before it, so that it never meets an idle fleet."""

    kind: str
    seed: int
    wave: tuple[Conversation, ...]


def make(seed, turns, faults, tracks):
    """The strikes of each track. Every kind of fault comes once before any comes again."""
    rng = random.Random(seed)
    deck = [(track, kind) for track, kinds in tracks.items() for kind in kinds]
    dealt = itertools.chain.from_iterable(rng.sample(deck, len(deck)) for _ in range(faults))
    names = (f"{PREFIX}{number}" for number in itertools.count())
    strikes = {track: [] for track in tracks}
    for index, (track, kind) in enumerate(itertools.islice(dealt, faults)):
        share = turns // faults + (index < turns % faults)
        strikes[track].append(Strike(kind, rng.getrandbits(32), tuple(_wave(rng, names, share))))
    return strikes


def poisoned(rng, tool):
    """A conversation whose first turn calls `tool` between two innocent calls, and whose second must still work."""
    name = f"{PREFIX}poison-{rng.getrandbits(32):x}"
    calls = tuple(Call(each, f"{name}/0/0/{position}") for position, each in enumerate(("read", tool, "write")))
    first = Turn(f"{name}/0", (Step(f"{name}/0/0", calls), Step(f"{name}/0/1")))
    return Conversation(name, (first, _turn(rng, f"{name}/1", "clerk")))


def _wave(rng, names, turns):
    while turns:
        name, length = next(names), min(turns, rng.randint(1, 5))
        agent = "new_clerk" if rng.random() < 0.2 else "clerk"
        planned = [_turn(rng, f"{name}/{number}", agent) for number in range(length)]
        eager, deleted = rng.random() < 0.2, rng.random() < 0.06
        if not eager:  # so that there is only one turn for it to join
            planned = [_steered(rng, turn) if rng.random() < 0.15 else turn for turn in planned]
        if not deleted and rng.random() < 0.04:
            planned[-1] = _deleted_with_children(rng, planned[-1].id, agent)
        yield Conversation(
            name,
            tuple(planned),
            zone=rng.randrange(2),
            starts_after=rng.uniform(0, 1.5),
            eager=eager,
            delete_after=rng.uniform(0, 1) if deleted else None,
        )
        turns -= length


def _turn(rng, name, agent):
    rounds = [_tools(rng) for _ in range(rng.choice((0, 1, 1, 2)))]
    return Turn(
        name,
        tuple(_step(rng, f"{name}/{number}", tools) for number, tools in enumerate([*rounds, []])),
        agent,
        priority="background" if rng.random() < 0.1 else "interactive",
        sent_twice=rng.random() < 0.1,
        cancel_after=rng.uniform(0, 1) if rng.random() < 0.08 else None,
        hang_up_every=rng.choice((None, 1, 3, 7)),
    )


def _steered(rng, turn):
    name = f"{turn.id}/steer"
    steer = Turn(
        name,
        (_step(rng, f"{name}/0", []),),
        turn.agent,
        sent_twice=rng.random() < 0.2,
        hang_up_every=rng.choice((None, 1, 3)),
    )
    return replace(turn, steer=steer, steer_after=rng.uniform(0, 0.8))


def _deleted_with_children(rng, name, agent):
    """Its conversation is deleted while one sub-agent waits for a person and another works."""
    op = f"{name}/0/0"
    asks = Turn(op, (Step(f"{op}/0", (Call("pay", f"{op}/0/0", verdict="delete"),)), Step(f"{op}/1")), "helper")
    calls = Call("delegate", op, child=asks), _call(rng, f"{name}/0/1", "delegate")
    return Turn(name, (Step(f"{name}/0", calls), Step(f"{name}/1")), agent)


def _child(rng, name):
    tools = ["read"] * rng.randint(0, 1) + _writes(rng, rng.randint(1, 2))
    if rng.random() < 0.25:
        tools[-1] = "pay"
    return Turn(name, (_step(rng, f"{name}/0", tools), _step(rng, f"{name}/1", [])), "helper")


def _writes(rng, count):
    return rng.choices(("write", "upsert", "commit", "new_write", "pay"), (3, 2, 1, 1, 2), k=count)


def _tools(rng):
    reads = ["read"] * rng.randint(0, 4)
    if rng.random() < 0.1:
        reads.insert(rng.randint(0, len(reads)), "veto")
    writes = _writes(rng, rng.randint(0 if reads else 1, 2))
    if rng.random() < 0.13:
        place = rng.randint(0, len(writes))
        writes[place:place] = ["delegate"] * rng.randint(1, 3)
    return reads + writes + ["read"] * (rng.random() < 0.2)


def _call(rng, op, tool):
    verdict = rng.choices([*VERDICTS], [*VERDICTS.values()])[0] if tool == "pay" else None
    return Call(tool, op, round(rng.uniform(0, 0.3), 3), verdict, _child(rng, op) if tool == "delegate" else None)


def _step(rng, name, tools):
    return Step(
        name,
        tuple(_call(rng, f"{name}/{position}", tool) for position, tool in enumerate(tools)),
        thinks=rng.random() < 0.4,
        words=rng.randint(2, 14),
        fault=rng.choice(MODEL_FAULTS) if rng.random() < MODEL_FAULT_RATE else None,
    )
