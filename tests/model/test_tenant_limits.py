import asyncio

import pytest
from redis.asyncio import Redis

from tests.model.support import SHORT_LEASE, app, endless, hear, look, looking
from tests.support.fleet import ask, first, until
from turnfleet import TenantLimits
from turnfleet.testing import Reply
from turnfleet_broker.runtime.accounts import Accounts

ONE_AT_A_TIME = app(tenant_limits=TenantLimits(running_turns=1))
NO_SWEEP = {"lease_seconds": 3600}
"""Whatever happens within the test is not the heartbeat's doing."""
SIXTY_CENTS = {"output_tokens": 60_000}
FOR_EVER = 1e10


class Model:
    """Answers nothing until it is let go, and notes how many requests it had at once."""

    def __init__(self):
        self.go, self.open, self.most, self.prompts = asyncio.Event(), 0, 0, []

    async def __call__(self, request):
        self.prompts.append(request.prompt)
        self.open += 1
        self.most = max(self.most, self.open)
        try:
            await self.go.wait()
            await asyncio.sleep(0.005)
        finally:
            self.open -= 1
        return "Hi."


async def waiting_turn(running, text="hi"):
    await asyncio.sleep(0.002)  # a turn's place is the millisecond in which it started
    turn = await running.client.send("a", text)
    await first(turn, "status", code="tenant_busy")
    return turn


async def statuses(turns):
    return {result.status for result in await asyncio.gather(*(turn.result() for turn in turns))}


async def test_the_cap_holds_across_coordinators_and_partitions_and_the_rest_wait_without_slots(fleet):
    capped, model = app(tenant_limits=TenantLimits(running_turns=3)), Model()
    running = await fleet(capped, model, coordinators=0, partitions=4, **NO_SWEEP)
    coordinators = [await running.add_coordinator(concurrency=8) for _ in range(2)]

    turns = await asyncio.gather(*(running.client.send("a", "hi") for _ in range(40)))
    await until(lambda: model.open >= 3)
    turns.append(await waiting_turn(running))
    await until(lambda: model.open == sum(len(each.leases) for each in coordinators) == 3)
    model.go.set()

    assert (await statuses(turns), model.most) == ({"completed"}, 3)


async def test_each_tenant_has_its_own_limits(fleet):
    limits = {"small/co: ltd": TenantLimits(running_turns=1), "medium": TenantLimits(running_turns=2)}
    running = await fleet(app(tenant_limits=limits.get), model := Model())
    with_room = ["large"] * 3 + ["medium"] * 2 + ["small/co: ltd"]

    for tenant in with_room:
        await running.client.for_tenant(tenant).send("a", tenant)
    await until(lambda: model.open == len(with_room))
    for tenant in limits:
        await first(await running.client.for_tenant(tenant).send("a", tenant), "status", code="tenant_busy")

    assert sorted(model.prompts) == with_room


async def test_waiting_turns_run_oldest_first_and_a_cancelled_one_drops_out(fleet):
    running = await fleet(ONE_AT_A_TIME, model := Model(), **NO_SWEEP)
    await running.client.send("a", "0")
    await until(lambda: model.open)
    turns = [await waiting_turn(running, text) for text in "1234"]

    await turns[1].cancel()
    assert (await turns.pop(1).result()).status == "cancelled"
    await until(lambda: len(running.coordinators[0].leases) == 1)
    model.go.set()

    assert (await statuses(turns), model.prompts) == ({"completed"}, list("0134"))


async def test_room_that_comes_free_just_as_a_turn_is_refused_is_not_missed(fleet, monkeypatch):
    running = await fleet(ONE_AT_A_TIME, model := Model(), **NO_SWEEP)
    count = Accounts.running

    async def slow_to_refuse(*args):
        if (room := await count(*args)) < 0:
            model.go.set()
            await until(lambda: len(running.coordinators[0].leases) == 1)
        return room

    monkeypatch.setattr(Accounts, "running", slow_to_refuse)
    turns = [await running.client.send("a", "hi") for _ in range(2)]

    assert await asyncio.wait_for(statuses(turns), 20) == {"completed"}


async def test_the_room_of_a_killed_coordinator_comes_back(fleet):
    capped, model = app(tenant_limits=TenantLimits(running_turns=2)), Model()
    running = await fleet(capped, model, partitions=4, **SHORT_LEASE)
    turns = [await running.client.send("a", "hi") for _ in range(2)]
    await until(lambda: model.open == 2)
    turns += [await waiting_turn(running) for _ in range(4)]

    await running.kill(running.coordinators[0])
    await until(lambda: model.open == 0)
    await asyncio.gather(running.add_coordinator(), running.add_coordinator())
    await until(lambda: model.open == 2)
    model.go.set()

    assert (await statuses(turns), model.most) == ({"completed"}, 2)


async def test_a_running_turn_counts_again_after_its_grant_has_lapsed(fleet, fleet_redis_url):
    running = await fleet(ONE_AT_A_TIME, [endless("Hm")], lease_seconds=2)
    await first(await running.client.send("a", "hi"), "text")

    async with Redis.from_url(fleet_redis_url) as redis:
        (grants,) = await redis.keys(f"*{running.settings.namespace}*running:*")
        await redis.delete(grants)  # as when Redis was away for longer than a lease
        await until(lambda: redis.exists(grants))

    await waiting_turn(running)
    assert running.api.served == 1


async def test_spend_is_capped_across_conversations_and_coordinators_and_other_tenants_go_on(fleet):
    capped = app(look, tenant_limits=TenantLimits(spend_usd=1, period=FOR_EVER))
    running = await fleet(capped, [Reply("Hi.", usage=SIXTY_CENTS), looking(usage=SIXTY_CENTS), "Hi."], partitions=4)
    await ask(running, conversation="c1")
    await running.drain(running.coordinators[0])
    await running.add_coordinator()

    results = [await ask(running, conversation=conversation) for conversation in ("c2", "c3")]

    assert [(each.status, each.reason, each.steps) for each in results] == [
        ("limit_reached", "tenant_spend_usd", steps) for steps in (1, 0)
    ]
    assert (await (await running.client.for_tenant("other").send("a", "hi")).result()).status == "completed"


async def test_a_cancelled_reply_counts_as_spent(fleet):
    capped = app(tenant_limits=TenantLimits(spend_usd=0.005, period=FOR_EVER))
    running = await fleet(capped, [Reply(*endless("word" * 1000).parts, chunk=4000)])
    turn = await running.client.send("a", "hi")
    await first(turn, "text")
    await turn.cancel()

    assert (await hear(turn)).result.cost_usd == pytest.approx(0.01, abs=1e-4)
    assert (await ask(running)).reason == "tenant_spend_usd"


async def test_the_next_period_starts_from_zero(fleet):
    running = await fleet(app(tenant_limits=TenantLimits(spend_usd=0.5, period=1)), lambda _: Reply(usage=SIXTY_CENTS))

    async def ends(status):
        await asyncio.sleep(0.05)
        return (await ask(running)).status == status

    await until(lambda: ends("limit_reached"))
    served = running.api.served
    await until(lambda: ends("completed"))

    assert running.api.served == served + 1
