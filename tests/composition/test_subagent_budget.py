"""Sub-agents draw on their parent's budget, and overshoot it by one model call each at most."""

import pytest

from tests.composition.support import Crash, agent, asked, delegate, plays
from tests.support.fleet import app, ask, call
from turnfleet import Limits
from turnfleet.testing import Reply

STEP_USD = 0.1
FREE = {"input_tokens": 0, "output_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
ONE_STEP = FREE | {"output_tokens": 10_000}


def spender(steps=100):
    return [Reply(call("read", f"r{step}"), usage=ONE_STEP) for step in range(steps)]


@pytest.fixture
def helper(bench):
    return agent("helper", bench.tool("read", read_only=True))


async def test_the_turns_cost_and_usage_include_every_level(fleet, helper):
    answer = Reply("Done.", usage=ONE_STEP)
    script = plays(
        hi=[delegate("errand", to="middle", usage=ONE_STEP), answer],
        errand=[delegate("job", "job", usage=ONE_STEP), answer],
        job=[answer],
    )
    running = await fleet(app(subagents=[agent("middle", subagents=[helper])], commands=["/cost"]), script)
    result = await ask(running)

    assert (result.cost_usd, result.usage.output_tokens, result.steps) == (pytest.approx(6 * STEP_USD), 60_000, 2)
    assert "$0.6000" in (await ask(running, "/cost")).text


@pytest.mark.parametrize(
    "limit", [{"max_cost_usd": 1.05}, {"limits": Limits(conversation_cost_usd=1.05)}], ids=["turn", "conversation"]
)
async def test_five_that_never_stop_overshoot_by_one_step_each_at_most(fleet, helper, limit):
    script = plays(hi=[delegate(*["job"] * 5, usage=FREE)], job=spender())
    running = await fleet(app(subagents=[helper], **limit), script)
    result = await ask(running)

    assert result.status == "limit_reached" and 1.05 <= result.cost_usd <= 1.05 + 5 * STEP_USD
    assert result.cost_usd == pytest.approx(len(asked(running, "job")) * STEP_USD)


async def test_a_takeover_does_not_renew_their_shares(fleet, helper):
    crash = Crash(plays(hi=[delegate("job", "job", usage=FREE)], job=spender()), when=lambda request: request.step == 2)
    running = await fleet(app(subagents=[helper], max_cost_usd=0.5), crash)
    turn = await running.client.send("a", "hi")
    await crash.happen(running, streams=2)
    assert (await turn.result()).cost_usd == pytest.approx(6 * STEP_USD)


async def test_the_bound_holds_for_nested_ones_that_start_in_waves(fleet, helper):
    middle = agent("middle", subagents=[helper], limits=Limits(concurrent_calls=1))
    script = plays(
        hi=[delegate("errand", "errand", to="middle", usage=FREE)],
        errand=[delegate("job", "job", "job", usage=FREE)] * 5,
        job=spender(),
    )
    running = await fleet(app(subagents=[middle], max_cost_usd=0.9), script)
    assert 0.9 <= (await ask(running)).cost_usd <= 0.9 + 2 * STEP_USD


async def test_none_asks_the_model_once_the_budget_is_spent(fleet, helper):
    running = await fleet(app(subagents=[helper], max_cost_usd=0.05), plays(hi=[delegate("job", usage=ONE_STEP)]))
    assert ((await ask(running)).reason, running.api.served) == ("max_cost_usd", 1)


async def test_calls_beyond_the_fan_out_limit_take_no_share(fleet, helper):
    script = plays(hi=[delegate(*["job"] * 10, usage=FREE)], job=spender(3))
    running = await fleet(app(subagents=[helper], max_cost_usd=0.5, limits=Limits(subagents=1)), script)
    assert (await ask(running)).text.startswith("r2 done")


async def test_nothing_more_is_spent_once_a_sub_agents_cost_is_unknown(fleet, helper, unreadable):
    unreadable(depth=2)
    script = plays(hi=[delegate("errand", to="middle")], errand=[delegate("job")] * 3, job=spender(3))
    running = await fleet(app(subagents=[agent("middle", subagents=[helper])], max_cost_usd=1), script)
    result = await ask(running)

    assert (result.reason, result.cost_usd, running.api.served) == ("max_cost_usd", None, 2)
