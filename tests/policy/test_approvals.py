import asyncio

import pytest

from tests.policy.support import SHORT_LEASE, asked, parked, paying, replace_tool_worker, send, take_over, told
from tests.support.fleet import all_events, app, ask, call, first, log_of
from turnfleet import Client, Conflict, NotFound, Permissions, tool
from turnfleet.testing import Cut, Reply
from turnfleet_broker.records import ApprovalAnswered, ApprovalRequested


def pays_once(request):
    return paying(1) if request.prompt == "pay" and request.step == 0 else "Done."


@pytest.mark.parametrize("fake", [False, True], ids=["real", "fake"])
async def test_a_call_waits_for_its_approval_and_the_log_says_who_gave_it(fleet, till, fake):
    running = await fleet(till.app(approval=True), [paying(5), "Done."], **{"redis_url": None} if fake else {})
    turn = await send(running)
    event = await first(turn, "approval_requested")
    [listed] = await running.client.approvals()
    await parked(running)
    assert (event.name, event.input, till.paid) == ("pay", {"cents": 5}, [])
    assert (listed.conversation, listed.call_id, listed.input) == ("c", event.call_id, event.input)

    await running.client.approve("c", event.call_id, by="Bo")

    assert ((await turn.result()).status, till.paid) == ("completed", [5])
    assert [answer.by for answer in await log_of(running, kind=ApprovalAnswered)] == ["Bo"]
    assert "by Bo" in (await first(turn, "status", code="approved", call_id=event.call_id)).message
    assert await running.client.approvals() == []


async def test_answers_come_in_any_order_from_any_client_across_deploys_and_the_calls_keep_theirs(fleet, till):
    running = await fleet(till.app(approval=True), [paying(1, 2, 3), "Done."], **SHORT_LEASE)
    turn = await send(running)
    one, two, three = await asked(running.client, 3)
    await parked(running)
    await take_over(running)
    await running.client.approve("c", three.call_id)
    await running.client.deny("c", two.call_id, "too much")
    await running.drain(running.coordinators[-1])
    assert till.paid == []

    async with Client(running.settings.redis_url, namespace=running.settings.namespace) as other:
        await other.approve("c", one.call_id)
    await running.add_coordinator()

    assert [(denial.input, denial.reason) for denial in (await turn.result()).denials] == [({"cents": 2}, "too much")]
    assert told(running) == ["paid 1", "Did not run: permission was denied: too much.", "paid 3"]
    assert len(await log_of(running, kind=ApprovalRequested)) == 3


async def test_an_approval_counts_once_and_the_same_answer_again_is_harmless(fleet, till):
    running = await fleet(till.app(approval=True), [paying(1), paying(1)])
    await send(running)
    [approval] = await asked(running.client)
    await asyncio.gather(*(running.client.approve("c", approval.call_id) for _ in range(3)))
    [for_the_repeat] = await asked(running.client)
    await running.client.approve("c", approval.call_id)
    with pytest.raises(Conflict, match="already been approved"):
        await running.client.deny("c", approval.call_id)

    assert await running.client.approvals() == [for_the_repeat] != [approval]
    assert (till.paid, len(await log_of(running, kind=ApprovalAnswered))) == ([1], 1)


async def test_an_approval_times_out_into_a_denial_though_its_coordinator_is_gone(fleet, till):
    impatient = till.app(approval=True, permissions=Permissions(approval_timeout=0.3))
    running = await fleet(impatient, pays_once, **SHORT_LEASE)
    turn = await send(running, "pay")
    event = await first(turn, "approval_requested")
    await parked(running)
    await take_over(running)

    assert [denial.reason for denial in (await turn.result()).denials] == ["nobody approved it within 0.3 s"]
    with pytest.raises(Conflict, match="already been denied"):
        await running.client.approve("c", event.call_id)
    assert (till.paid, await running.client.approvals()) == ([], [])


@pytest.mark.parametrize("deployed", ["coordinator", "tool worker"])
async def test_a_call_whose_schema_has_changed_meanwhile_does_not_run(fleet, till, deployed):
    @tool(approval=True)
    async def pay(cents: int, currency: str = "GBP") -> None:
        till.paid.append(cents)

    running = await fleet(till.app(approval=True), [paying(1), "Done."])
    turn = await send(running)
    [approval] = await asked(running.client)
    await parked(running)
    await (take_over if deployed == "coordinator" else replace_tool_worker)(running, app(pay))
    await running.client.approve("c", approval.call_id)
    await turn.result()

    assert till.paid == []
    assert "parameters have changed" in told(running)[0]


async def test_a_tool_that_needs_approval_is_not_run_for_a_coordinator_that_does_not_know_yet(fleet, till):
    running = await fleet(till.app(), [paying(1), "Done."], tool_workers=0)
    await running.add_tool_worker(till.app(approval=True))
    await ask(running)

    assert till.paid == []
    assert told(running)[0].startswith("Did not run: the tool is being changed")


async def test_a_deploy_that_drops_the_need_for_approval_does_not_answer_one_that_waits(fleet, till):
    running = await fleet(till.app(approval=True), [paying(1, 2), "Done."])
    turn = await send(running)
    one, two = await asked(running.client, 2)
    await parked(running)
    await take_over(running, till.app())
    await running.client.approve("c", one.call_id)
    await first(turn, "tool_result")
    await parked(running)
    await running.client.deny("c", two.call_id)

    assert (len((await turn.result()).denials), till.paid) == (1, [1])


@pytest.mark.parametrize("how", ["cancel", "handover", "interrupt"])
async def test_an_approval_ends_with_its_turn(fleet, till, how):
    running = await fleet(till.app(approval=True), [paying(1, 2), "Next."])
    turn = await send(running)
    one, two = await asked(running.client, 2)
    await running.client.approve("c", two.call_id)
    await (send(running, when_busy=how) if how == "interrupt" else getattr(running.client, how)("c"))

    with pytest.raises(NotFound):
        await running.client.approve("c", one.call_id)
    assert (await turn.result()).status == "cancelled"
    assert (till.paid, await running.client.approvals()) == ([], [])


async def test_a_denial_aborts_the_siblings_of_a_tool_that_says_so(fleet, till):
    running = await fleet(app(till.tool(approval=True, abort_siblings=True)), [paying(1, 2, 3), "Done."])
    turn = await send(running)
    one, two, _ = await asked(running.client, 3)
    await running.client.approve("c", two.call_id)
    await running.client.deny("c", one.call_id)

    assert (await turn.result()).status == "completed"
    assert (till.paid, await running.client.approvals()) == ([], [])


async def test_nobody_is_asked_about_a_reply_that_is_discarded(fleet, bench):
    script = [Reply(call("peek", "lost"), "and", Cut()), "Done."]
    running = await fleet(bench.app(bench.tool("peek", read_only=True, approval=True)), script)
    events = await all_events(await send(running))

    assert {"discard", "approval_requested"} & {event.type for event in events} == {"discard"}
    assert bench.trace == []


async def test_waiting_approvals_hold_no_slot_and_are_listed_in_pages_over_all_partitions(fleet, till):
    running = await fleet(till.app(approval=True), pays_once, coordinators=0, partitions=4)
    await running.add_coordinator(concurrency=1)
    for number in range(12):
        await send(running, "pay", f"c/{number}")
    everything = await asked(running.client, 12)
    assert (await ask(running)).status == "completed"

    paged = []
    while page := await running.client.approvals(after=paged[-1].cursor if paged else "", limit=5):
        paged += page
    assert paged == everything == sorted(everything, key=lambda approval: approval.requested_at)
    assert {approval.conversation for approval in paged} == {f"c/{number}" for number in range(12)}


async def test_only_its_own_tenant_and_conversation_can_answer_an_approval(fleet, till):
    running = await fleet(till.app(approval=True), pays_once)
    stranger = running.client.for_tenant("stranger")
    await (await stranger.send("a", "hi", conversation="c")).result()
    await ask(running, conversation="other")
    await send(running, "pay")
    [approval] = await asked(running.client)

    for client, conversation in ((stranger, "c"), (running.client, "other"), (running.client, "missing")):
        with pytest.raises(NotFound):
            await client.approve(conversation, approval.call_id)
    assert (await stranger.approvals(), await running.client.approvals()) == ([], [approval])
