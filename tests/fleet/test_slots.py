import asyncio

from tests.support.fleet import all_events, app, ask, call, first, log_of, outcomes, until
from turnfleet import Limits
from turnfleet.testing import Reply
from turnfleet_broker.records import StepStarted


async def test_a_coordinator_takes_no_more_than_its_slots_and_leaves_the_rest_to_others(fleet):
    go_on = asyncio.Event()
    running = await fleet(app(), lambda request: Reply(go_on, "Done."), coordinators=0)
    turns = [await running.client.send("a", "hi") for _ in range(7)]

    small = await running.add_coordinator(concurrency=2)
    await until(lambda: running.api.open_streams >= 2)
    larger = await running.add_coordinator(concurrency=3)
    await until(lambda: running.api.open_streams >= 5)

    assert (len(small.leases), len(larger.leases), running.api.served) == (2, 3, 5)
    go_on.set()
    assert [(await turn.result()).text for turn in turns] == ["Done."] * 7


async def test_one_coordinator_streams_many_conversations_at_once(fleet, request):
    count = 200 if request.node.callspec.id == "real" else 10  # fakeredis is slow
    go_on = asyncio.Event()
    running = await fleet(app(), lambda request: Reply(go_on, request.prompt))
    turns = await asyncio.gather(*(running.client.send("a", str(number)) for number in range(count)))

    await until(lambda: running.api.open_streams == count)
    go_on.set()

    results = await asyncio.gather(*(turn.result() for turn in turns))
    assert [int(result.text) for result in results] == [*range(count)]


async def test_a_tenant_with_a_backlog_does_not_hold_up_another(fleet):
    running = await fleet(app(), lambda request: "Done.", coordinators=0)
    tenants = ["busy"] * 5 + ["quiet"]
    turns = [await running.client.for_tenant(tenant).send("a", tenant) for tenant in tenants]

    await running.add_coordinator(concurrency=1)
    await asyncio.gather(*(turn.result() for turn in turns))

    assert [request.prompt for request in running.api.requests].index("quiet") == 1


async def test_a_tool_worker_takes_no_more_than_its_slots(fleet, bench):
    reply = Reply(*(call("read", label, held=True) for label in "abc"))
    running = await fleet(bench.app(), [reply, "Done."], tool_workers=0)
    await running.add_tool_worker(concurrency=2)
    turn = await running.client.send("a", "hi")
    await first(turn, "message")
    await bench.reached("+a", "+b")

    bench.release("b", "c")
    await bench.reached("-c")

    assert bench.trace == ["+a", "+b", "-b", "+c", "-c"]


async def test_a_conversation_that_waits_for_a_tool_gives_up_its_slot(fleet, bench, park_at_once):
    running = await fleet(bench.app(), [Reply(call("write", "a", held=True)), "Meanwhile.", "Done."], coordinators=0)
    await running.add_coordinator(concurrency=1)
    turn = await running.client.send("a", "hi")
    await bench.reached("+a")

    assert (await ask(running, conversation="other")).text == "Meanwhile."

    bench.release("a")
    assert (await turn.result()).text == "Done."


async def test_a_parked_conversation_outlives_its_coordinator(fleet, bench, park_at_once):
    running = await fleet(bench.app(), [Reply(call("write", "a", held=True), call("write", "b")), "Done."])
    turn = await running.client.send("a", "hi", conversation="c")
    await bench.reached("+a")
    await until(lambda: not running.coordinators[0].leases)

    await running.kill(running.coordinators[0])
    bench.release("a")
    await first(turn, "tool_result")
    await running.add_coordinator()

    assert (await turn.result()).text == "Done."
    assert bench.trace == ["+a", "-a", "+b", "-b"]
    assert [step.reason for step in await log_of(running, kind=StepStarted)] == ["input", "tool_results"]


async def test_no_wake_up_is_lost_when_results_race_with_parking(fleet, bench, park_at_once):
    def script(request):
        return "Done." if request.step == 4 else Reply(*(call("read", f"{request.step}{n}") for n in "ab"))

    running = await fleet(bench.app(), script, coordinators=2)

    results = await asyncio.gather(*(ask(running, conversation=name) for name in "xyz"))

    assert [(result.text, result.steps) for result in results] == [("Done.", 5)] * 3


async def test_a_parked_conversation_wakes_when_its_call_has_queued_too_long(fleet, bench, park_at_once):
    impatient = bench.app(limits=Limits(queue_timeout=0.1))
    running = await fleet(impatient, [Reply(call("write", "a")), "Sorry."], tool_workers=0)

    events = await all_events(await running.client.send("a", "hi"))

    assert outcomes(events) == {"a": "not_run"}
    assert "no worker of pool 'default'" in running.api.requests[1].results[0].text
