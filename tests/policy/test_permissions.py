import asyncio

import pytest

from tests.policy.support import SHORT_LEASE, Held, asked, breaks, ever_sent, hangs, paying, send, take_over, told
from tests.support.fleet import all_events, ask, call, log_of, outcomes, until
from turnfleet import Allow, Ask, ConfigError, Deny, Hooks, InvalidRequest, Permissions
from turnfleet.testing import Reply
from turnfleet_broker.records import Answered


def up_to(limit):
    def policy(ctx, call):
        return Allow() if ctx.state.get("paid", 0) + call.input["cents"] <= limit else Deny("over the limit")

    return Permissions(can_use_tool=policy)


async def test_the_policy_sees_the_call_the_context_and_the_state(fleet, till):
    seen = []

    async def policy(ctx, call):
        seen.append((call.name, call.input, call.read_only, ctx.context, ctx.state))
        return Allow()

    running = await fleet(till.app(permissions=Permissions(can_use_tool=policy)), [paying(1), paying(2), "Done."])
    await ask(running, context={"customer": "u9"})

    assert seen == [
        ("pay", {"cents": 1}, False, {"customer": "u9"}, {}),
        ("pay", {"cents": 2}, False, {"customer": "u9"}, {"paid": 1}),
    ]


async def test_calls_of_one_reply_cannot_spend_the_same_allowance_and_the_denial_is_in_the_result(fleet, till):
    running = await fleet(till.app(permissions=up_to(100)), [paying(60, 70, 30), "Done."])
    result = await ask(running)

    assert till.paid == [60, 30]
    assert told(running) == ["paid 60", "Did not run: permission was denied: over the limit.", "paid 30"]
    assert [(each.name, each.input, each.reason) for each in result.denials] == [
        ("pay", {"cents": 70}, "over the limit")
    ]


async def test_an_approval_does_not_lift_the_policy(fleet, till):
    running = await fleet(till.app(approval=True, permissions=up_to(100)), [paying(60, 70), "Done."])
    turn = await send(running)
    for approval in await asked(running.client, 2):
        await running.client.approve("c", approval.call_id)

    assert [denial.reason for denial in (await turn.result()).denials] == ["over the limit"]
    assert till.paid == [60]


async def test_a_rewritten_input_is_validated_and_is_the_one_that_runs(fleet, till):
    capped = Permissions(can_use_tool=lambda _, call: Allow(input={"cents": {900: 50, 1: "one"}[call.input["cents"]]}))
    running = await fleet(till.app(permissions=capped), [paying(900, 1), "Done."])
    events = await all_events(await send(running))

    assert till.paid == [50]
    assert [event.input for event in events if event.type == "tool_started"] == [{"cents": 50}]
    assert "its input is invalid" in told(running)[1]


async def test_a_rewrite_cannot_take_a_call_past_its_tools_approval(fleet, till):
    generous = Permissions(can_use_tool=lambda *_: Allow(input={"cents": 900}))
    running = await fleet(till.app(lambda input: input["cents"] > 100, permissions=generous), [paying(1)])
    await send(running)

    assert [approval.input for approval in await asked(running.client)] == [{"cents": 900}]
    assert till.paid == []


async def test_a_call_that_the_policy_rewrites_after_its_approval_does_not_run(fleet, till):
    the_rest = Permissions(can_use_tool=lambda ctx, _: Ask("why not", input={"cents": 100 - ctx.state.get("paid", 0)}))
    running = await fleet(till.app(permissions=the_rest), [paying(1, 2), "Done."])
    turn = await send(running)
    for approval in await asked(running.client, 2):
        assert (approval.input, approval.reason) == ({"cents": 100}, "why not")
        await running.client.approve("c", approval.call_id)

    [denial] = (await turn.result()).denials
    assert "changed its input" in denial.reason
    assert till.paid == [100]


@pytest.mark.parametrize("policy", [breaks, hangs, lambda *_: None, lambda *_: True, lambda *_: Allow])
async def test_a_policy_that_gives_no_proper_answer_denies(fleet, till, policy):
    guarded = till.app(permissions=Permissions(can_use_tool=policy), hooks=Hooks(timeout=0.05))
    running = await fleet(guarded, [paying(1), "Done."])
    result = await ask(running)

    assert (result.status, len(result.denials), till.paid) == ("completed", 1, [])
    assert not ever_sent(running, "swordfish")


async def test_a_read_waits_for_the_policy_even_in_mid_stream(fleet, bench):
    rest = asyncio.Event()
    only_a = Permissions(can_use_tool=lambda _, call: Allow() if call.input["label"] == "a" else Deny("not yours"))
    running = await fleet(bench.app(permissions=only_a), [Reply(call("read", "a"), call("read", "b"), rest), "Done."])
    turn = await send(running)
    await bench.reached("-a")
    rest.set()

    assert outcomes(await all_events(turn)) == {"a": "ok", "b": "not_run"}
    assert bench.trace == ["+a", "-a"]


@pytest.mark.parametrize(("of_agent", "of_turn"), [("read_only", "default"), ("ask", "read_only")])
async def test_in_read_only_mode_no_write_runs_whatever_the_policy_says(fleet, bench, of_agent, of_turn):
    permissions = Permissions(mode=of_agent, can_use_tool=lambda *_: Allow())
    running = await fleet(bench.app(permissions=permissions), [Reply(call("write", "w"), call("read", "r")), "Done."])
    result = await ask(running, mode=of_turn)

    assert bench.trace == ["+r", "-r"]
    assert [denial.name for denial in result.denials] == ["write"]


async def test_in_ask_mode_every_write_and_no_read_waits_and_only_in_that_turn(fleet, bench):
    script = [Reply(call("read", "r"), call("write", "a")), "Done.", Reply(call("write", "b")), "Done."]
    running = await fleet(bench.app(), script)
    await send(running, mode="ask")
    [approval] = await asked(running.client)
    await running.client.deny("c", approval.call_id)
    await ask(running)

    assert approval.input == {"label": "a"}
    assert bench.trace == ["+r", "-r", "+b", "-b"]


async def test_after_a_takeover_a_logged_answer_stands_and_a_lost_one_is_asked_for_again(fleet, till):
    held, denied = Held(Allow(input={"cents": 5})), []

    async def policy(ctx, call):
        return await held(ctx) if call.input["cents"] == 1 else denied.append(call) or Deny("no")

    running = await fleet(till.app(permissions=Permissions(can_use_tool=policy)), [paying(1, 2), "Ok."], **SHORT_LEASE)
    turn = await send(running)
    await until(lambda: log_of(running, kind=Answered))
    await held.reached()
    await take_over(running)

    assert [denial.input for denial in (await turn.result()).denials] == [{"cents": 2}]
    assert (till.paid, len(held.calls), len(denied)) == ([5], 2, 1)


async def test_a_mistaken_setting_is_refused_where_it_is_made(fleet, till):
    for mistake in ({"mode": "plan"}, {"can_use_tool": True}, {"approval_timeout": 0}):
        with pytest.raises(ConfigError, match=next(iter(mistake))):
            Permissions(**mistake)
    for mistake in ({"stop": "no"}, {"timeout": -1}, {"timeout": None}, {"max_returns": None}):
        with pytest.raises(ConfigError, match=next(iter(mistake))):
            Hooks(**mistake)
    running = await fleet(till.app())
    for mistake in ({"mode": "plan"}, {"when_busy": "person"}):
        with pytest.raises(InvalidRequest, match=next(iter(mistake))):
            await send(running, **mistake)
