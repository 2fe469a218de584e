"""One conversation's life, as a random order of the things that can happen to it. To add one, add a `@move`."""

from random import Random

from tests.loop import model
from tests.loop.broker import Broker
from tests.loop.coordinator import Coordinator
from tests.support.fleet import MODEL
from turnfleet import Agent, Limits

TURNS = ["one", "two", "three"]
CONCURRENT_CALLS = 3
VERSIONS = [
    Agent(
        "a",
        model=MODEL,
        system=system,
        tools=model.TOOLS,
        max_steps=3,
        limits=Limits(concurrent_calls=CONCURRENT_CALLS),
    )
    for system in ("Old.", "New.")
]
MOST_MOVES = 5000
MOVES = []


class World:
    def __init__(self, seed):
        self.random = Random(seed)
        self.broker = Broker()
        self.broker.inbox += TURNS
        self.coordinator = Coordinator(self, VERSIONS[0])
        self.requests = []

    @property
    def records(self):
        return [entry.record for entry in self.broker.log]

    def run(self):
        # Each world has a pace of its own: in one the model is slow, in another the pool.
        paced = [(play, weight * self.random.choice([0.3, 1, 3]), when) for play, weight, when in MOVES]
        for _ in range(MOST_MOVES):
            if not (self.broker.turn or self.broker.inbox):
                return
            plays, weights = zip(*((play, weight) for play, weight, when in paced if when(self)), strict=True)
            self.random.choices(plays, weights)[0](self)
        raise AssertionError("the conversation is stuck")

    def calls(self, *, running):
        return [call for call in self.broker.open.values() if call.running == running]


def move(weight, when):
    return lambda play: MOVES.append((play, weight, when)) or play


def in_turn(world):
    return world.broker.turn


def streaming(world):
    return world.coordinator.draft


def has_running_calls(world):
    return world.calls(running=True)


@move(10, when=lambda world: not in_turn(world))
def a_turn_starts(world):
    world.broker.start_turn("a")
    world.coordinator.hear(len(world.broker.log))


@move(30, when=in_turn)
def the_coordinator_decides(world):
    world.coordinator.advance()


@move(10, when=lambda world: world.coordinator.seen < len(world.broker.log))
def news_reaches_the_coordinator(world):
    world.coordinator.hear(world.random.randint(1, 4))


@move(0.4, when=in_turn)
def another_coordinator_takes_over(world):
    world.coordinator = Coordinator(world, world.random.choice(VERSIONS))


@move(10, when=streaming)
def the_model_goes_on(world):
    world.coordinator.read_stream(world.random.randint(1, 10))


@move(0.2, when=streaming)
def the_model_fails(world):
    world.coordinator.break_stream(
        world.random.choice(["connection", "overloaded", "rejected", "signature", "too_long", "final"])
    )


@move(5, when=lambda world: world.coordinator.summary)
def a_summary_ends(world):
    world.coordinator.end_summary(**world.random.choice([{"text": "So far."}] * 3 + [{"problem": "it failed"}, {}]))


@move(15, when=lambda world: world.calls(running=False))
def a_worker_takes_a_call(world):
    world.broker.take(world.random.choice(world.calls(running=False)))


@move(6, when=has_running_calls)
def a_call_ends(world):
    call = world.random.choice(world.calls(running=True))
    timed_out = "timeout" if call.traits.read_only else "unknown"
    world.broker.settle(call, world.random.choice(["ok", "ok", "ok", "ok", "error", timed_out]))


@move(0.5, when=has_running_calls)
def a_worker_is_lost(world):
    world.broker.reclaim_call(world.random.choice(world.calls(running=True)))


@move(1, when=lambda world: world.broker.late)
def a_late_result_arrives(world):
    world.broker.settle_late(world.random.choice(world.broker.late))


@move(0.2, when=in_turn)
def the_caller_cancels(world):
    world.broker.cancel()


@move(0.02, when=lambda world: world.broker.inbox)
def the_caller_withdraws_a_queued_turn(world):
    world.broker.withdraw()


@move(2, when=in_turn)
def time_passes(world):
    world.broker.now += world.random.choice([0.1, 2, 2, 30, 700])
