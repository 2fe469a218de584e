"""Answers that get lost on their way back from Redis, and what is left there in the end."""

import pytest

from tests.policy.support import asked, in_view, parked, paying, send
from tests.support.fleet import ask, log_of
from tests.support.proxy import Proxy
from turnfleet import Conflict, Limits
from turnfleet_broker import records


@pytest.fixture
def proxy(real_redis):
    with Proxy(real_redis.port) as proxy:
        yield proxy


@pytest.mark.parametrize(
    ("request_holds", "kind"),
    [
        (b'{"type":"approval_requested","call"', records.ApprovalRequested),
        (b'"by":"Bo"', records.ApprovalAnswered),
        (b"\r\nsteer\r\n", records.Queued),
        (b"\r\njoin\r\n", records.TurnJoined),
        (b'"by":"Cy"', records.HandedOver),
        (b"\r\ncopy\r\n", records.TurnStarted),
        (b'"source":"c"', records.Forked),
    ],
    ids=["ask", "approve", "steer", "join", "handover", "copy", "fork"],
)
async def test_a_request_whose_reply_is_lost_takes_effect_once(proxy, fleet, till, request_holds, kind):
    running = await fleet(till.app(approval=True), [paying(1), "One"], redis_url=proxy.url)
    client, lost = running.client, proxy.lose_reply(request_holds)
    turn = await send(running)
    [approval] = await asked(client)
    steer = await send(running, "also", when_busy="steer")
    await client.approve("c", approval.call_id, by="Bo")
    assert [(await each.result()).text for each in (turn, steer)] == ["One"] * 2
    fork = await client.fork("c")
    await client.handover(fork, by="Cy")

    assert lost.is_set()
    assert len(await log_of(running, fork, kind)) == 1
    assert (till.paid, in_view(running)) == ([1], ["hi", "also"])


async def test_delete_leaves_nothing_of_approvals_inputs_timers_or_forks(fleet, till, real_redis):
    script = ["One", paying(1, 2), "Two"]
    running = await fleet(till.app(approval=True, limits=Limits(idle_timeout=3600)), script, partitions=2)
    client = running.client

    def traces():
        keys = real_redis.client.keys(f"{running.settings.namespace}:*")
        kinds = {key.decode().split(":")[2] for key in keys if b"{shared}" not in key}
        return kinds - {"meta", "turns", "calls", "idle", "consumers", "swept"}

    await ask(running)
    turn = await send(running)
    _, second = await asked(client, 2)
    await client.approve("c", second.call_id)
    await send(running, when_busy="steer")
    with pytest.raises(Conflict):
        await client.fork("c", turn.id)
    await ask(running, conversation=(fork := await client.fork("c")))
    await parked(running)
    assert {"asks", "approvals", "inbox", "timers"} < traces()

    await client.delete("c")
    await client.delete(fork)
    assert (traces(), await client.approvals()) == (set(), [])
