"""All that the seed decides. The timing is the machine's, so a seed repeats the plan and not every race."""

import itertools
import random
from dataclasses import dataclass

LEASE_SECONDS = 2
BLOCKED_SECONDS = 1.5 * LEASE_SECONDS

PREFIX = "talk-"  # of every conversation's id, so that any trace of one can be found

READS = ("read", "veto")
REPEATABLE = (*READS, "upsert", "kill_tool_worker")
POISONS = {"coordinator": "kill_coordinator", "tools": "kill_tool_worker"}
MODEL_FAULTS = ("overloaded", "server error", "error event", "cut", "reset")
MODEL_FAULT_RATE = 0.02


@dataclass(frozen=True)
class Call:
    tool: str
    op: str
    seconds: float = 0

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

    def calls(self, tool):
        return any(call.tool == tool for step in self.steps for call in step.calls)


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
        yield Conversation(
            name,
            tuple(_turn(rng, f"{name}/{number}", agent) for number in range(length)),
            zone=rng.randrange(2),
            starts_after=rng.uniform(0, 1.5),
            eager=rng.random() < 0.2,
            delete_after=rng.uniform(0, 1) if rng.random() < 0.06 else None,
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


def _tools(rng):
    reads = ["read"] * rng.randint(0, 4)
    if rng.random() < 0.1:
        reads.insert(rng.randint(0, len(reads)), "veto")
    writes = rng.choices(("write", "upsert", "commit", "new_write"), (3, 2, 1, 1), k=rng.randint(0 if reads else 1, 2))
    return reads + writes + ["read"] * (rng.random() < 0.2)


def _step(rng, name, tools):
    return Step(
        name,
        tuple(Call(tool, f"{name}/{position}", round(rng.uniform(0, 0.3), 3)) for position, tool in enumerate(tools)),
        thinks=rng.random() < 0.4,
        words=rng.randint(2, 14),
        fault=rng.choice(MODEL_FAULTS) if rng.random() < MODEL_FAULT_RATE else None,
    )
