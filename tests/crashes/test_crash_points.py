"""A role crashes before, or after, each of its writes to Redis in one turn. The seed shapes the turn."""

import asyncio
import itertools
import random

import pytest

from tests.crashes.stage import results_of
from tests.support.fleet import all_events, log_of, shown, until
from turnfleet_broker.records import TurnEnded

AT_ONCE = 8
TOOL_OF = {"r1": "read", "r2": "read", "r3": "read", "i": "put", "w": "pay"}


def plan_for(seed):
    """A read that starts mid-stream, and the other calls in any order, over one or two replies."""
    chance = random.Random(seed)
    first, *others = (f"{tool}:{name}" for name, tool in TOOL_OF.items())
    chance.shuffle(others)
    others.insert(chance.randint(1, len(others)), "|")
    return " ".join([first, "pause:0.03", *others]).removesuffix(" |")


class Fuse:
    """Blows at a role's nth write. From then on nothing that the role sends arrives, and it hears no answer."""

    def __init__(self, role, nth, when):
        self.writes, self.blown, self.script = 0, asyncio.Event(), None
        self._nth, self._when = nth, when
        shard = role.namespace.partitions[0]
        self._run, shard.run = shard.run, self.run

    async def run(self, script, *args, **options):
        takes = script.startswith("take_")
        number = self._count() if script in ("commit", "live", "settle", "settle_late") else None
        await self._pass(script, number, "before")
        answer = await self._run(script, *args, **options)
        if takes and answer[1]:  # before one, the role holds nothing new: that is the state after its last write
            number = self._count()
        await self._pass(script, number, "after")
        return answer

    def disarm(self):
        self._when = None

    def _count(self):
        self.writes += 1
        return self.writes

    async def _pass(self, script, number, when):
        if (number, when) == (self._nth, self._when) and not self.blown.is_set():
            self.script = script
            self.blown.set()
        if self.blown.is_set():
            await asyncio.Event().wait()


async def run_turn(start, plan, victim, nth, when):
    """Returns the fuse, and the outcome of the plain write."""
    stage = await start()
    fleet = stage.fleet
    role, replace = {
        "coordinator": (fleet.coordinators[0], fleet.add_coordinator),
        "tools": (fleet.tool_workers[0], fleet.add_tool_worker),
    }[victim]
    await until(lambda: not role.takes and all(stage.redis.exists(f"{stage.prefix}idle:{s}") for s in role.streams))
    fuse = Fuse(role, nth, when)
    turn = await stage.send(plan, "c")
    listener, blown = asyncio.create_task(all_events(turn)), asyncio.create_task(fuse.blown.wait())
    await asyncio.wait([listener, blown], return_when=asyncio.FIRST_COMPLETED)
    if not blown.done():
        await until(lambda: fuse.blown.is_set() or not role.leases)
    blown.cancel()
    fuse.disarm()
    if fuse.blown.is_set():
        await stage.crash(role)
        await replace()
    try:
        async with asyncio.timeout(30):
            outcome = await check_promises(stage, plan, turn, await listener, victim)
    except Exception as error:
        error.add_note(f"{victim} crashed {when} write {nth} ({fuse.script}) of {plan!r}")
        raise
    for each in fleet.coordinators + fleet.tool_workers:
        if not each.draining:
            await fleet.drain(each)
    assert [stage.length(stream) for stream in ("turns", "calls:default")] == [0, 0]
    return fuse, outcome


async def check_promises(stage, plan, turn, heard, victim):
    result, steps = await turn.result(), plan.count("|") + 2
    assert (result.status, result.steps) == ("completed", steps)
    assert len(await log_of(stage.fleet, kind=TurnEnded)) == 1
    assert shown(heard) == "".join(f"Step {step}." for step in range(steps))
    assert stage.model.asked.total() <= steps + (victim == "coordinator")

    # What the model was told in the end, which must be what listeners were.
    transcript = stage.fleet.api.requests[-1].messages
    blocks = [block for message in transcript[1:] for block in message["content"]]
    names = {block["id"]: block["input"]["name"] for block in blocks if block["type"] == "tool_use"}
    assert [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"] == list(names)
    outcomes = {names[e.tool_use_id]: e.outcome for e in await results_of(turn) if e.tool_use_id in names}
    assert outcomes.keys() == TOOL_OF.keys()

    began, finished = stage.ledger.began, stage.ledger.finished
    for name, outcome in outcomes.items():
        if outcome == "ok":
            assert finished(name)
        elif outcome == "not_run":
            assert (name, outcomes["w"], began(name)) == ("i", "unknown", [])
        else:
            assert (name, outcome, victim) == ("w", "unknown", "tools")
    assert [call.input["name"] for call in result.unknown_calls] == ["w"] * (outcomes["w"] == "unknown")
    assert len(began("w")) <= 1
    assert len(set(began("i"))) <= 1
    assert len(began("i")) <= 1 + (victim == "tools")
    assert all(len(began(name)) <= 2 for name in TOOL_OF)

    assert (await (await stage.send("again", "c")).result()).status == "completed"
    return outcomes["w"]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("victim", ["coordinator", "tools"])
async def test_a_crash_at_any_write_keeps_the_promises(start, victim, seed):
    plan, crashes = plan_for(seed), []
    points = ((nth, when) for nth in itertools.count(1) for when in ("before", "after"))
    while True:  # until the fuse lies beyond the turn's last write
        batch = itertools.islice(points, AT_ONCE)
        runs = await asyncio.gather(*(run_turn(start, plan, victim, nth, when) for nth, when in batch))
        crashes += [(fuse.script, outcome) for fuse, outcome in runs if fuse.script]
        if all(not fuse.script for fuse, _ in runs[-2:]):
            break

    scripts, outcomes = map(set, zip(*crashes, strict=True))
    if victim == "coordinator":
        assert (scripts, outcomes) == ({"take_turns", "commit", "live"}, {"ok"})
    else:
        assert scripts >= {"take_calls", "settle"}
        assert outcomes == {"ok", "unknown"}
