import math

import pytest

from tests.model.support import HAIKU, OPUS, app, endless, listen, quick
from tests.support.fleet import MODEL, ask, first
from turnfleet import ConfigError, Limits, Price, TenantLimits, Usage
from turnfleet.testing import Cut, Fault, ModelSpec, Reply, ScriptedAPI


def used(input=0, output=0, **more):
    return {"input_tokens": input, "output_tokens": output, **more}


FOR_AN_HOUR = {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 10_000}
ADVISED = [{"type": "message", **used(10_000)}, {"type": "advisor_message", "model": OPUS, **used(0, 10_000)}]
BILLS = {
    "input and output": (MODEL, used(10_000, 1_000), 0.03),
    "cache reads": (MODEL, used(cache_read_input_tokens=10_000), 0.001),
    "cache writes": (MODEL, used(cache_creation_input_tokens=10_000), 0.025),
    "cache writes for an hour": (MODEL, used(cache_creation_input_tokens=10_000, cache_creation=FOR_AN_HOUR), 0.04),
    "web searches": (MODEL, used(server_tool_use={"web_search_requests": 3}), 0.03),
    "an advisor": (MODEL, used(10_000, iterations=ADVISED), 0.22),
    "a short prompt for Haiku": (HAIKU, used(100_000), 0.01),
    "a long prompt for Haiku": (HAIKU, used(100_000, cache_read_input_tokens=10_000), 0.0505),
}


async def test_each_kind_of_use_has_its_price(fleet):
    running = await fleet(app(options=quick(allowed_models=[HAIKU])), lambda asked: Reply(usage=BILLS[asked.prompt][1]))

    costs = {name: (await ask(running, name, conversation=name, model=BILLS[name][0])).cost_usd for name in BILLS}

    assert costs == pytest.approx({name: cost for name, (_, _, cost) in BILLS.items()})


async def test_discarded_attempts_are_billed_each_at_the_price_of_its_model(fleet):
    script = [
        Reply("x", stop_reason="max_tokens", usage=used(10_000, 16_000)),
        *[Fault(529)] * 3,
        Reply("Done.", usage=used(10_000, 1_000)),
    ]
    result = await ask(await fleet(app(fallback_model=HAIKU), script))

    assert (result.usage, result.cost_usd) == (Usage(20_000, 17_000), pytest.approx(0.18 + 0.0015))


async def test_the_output_of_a_reply_that_breaks_off_is_billed_by_estimate(fleet):
    text = "word" * 500
    running = await fleet(app(system=""), [Reply(text, Cut()), endless(text + "end")])
    turn = await running.client.send("a", "hi")
    async for event in turn.events():
        if event.type == "text" and event.text.endswith("end"):
            await turn.cancel()

    result = await turn.result()

    assert (result.status, result.usage.output_tokens) == ("cancelled", 1_000)
    assert result.cost_usd == pytest.approx(0.01, abs=1e-4)


async def test_a_cancelled_reply_is_billed_for_its_input(fleet):
    running = await fleet(app(), [Reply(*endless("Hm").parts, usage=used(10_000))])
    turn = await running.client.send("a", "hi")
    await first(turn, "text")

    await turn.cancel()

    assert (await turn.result()).cost_usd == pytest.approx(0.02, abs=1e-4)


async def test_an_app_can_replace_prices_and_price_fast_mode(fleet):
    prices = {OPUS: Price(1, 0, 0), f"{OPUS}:fast": Price(30, 0, 0)}
    script = [Reply(usage=used(10_000)), Reply(usage=used(10_000, speed="standard"))]
    running = await fleet(app(model=OPUS, options=quick(fast=True), prices=prices), script)

    assert [(await ask(running)).cost_usd for _ in script] == pytest.approx([0.3, 0.01])


async def test_the_cost_of_an_unknown_model_is_none_also_beside_a_known_one(fleet):
    api = ScriptedAPI([Reply("x", Fault(529))] * 3 + ["Done."], models={"homemade": ModelSpec()})
    result = (await listen(await fleet(app(model="homemade", fallback_model=MODEL), api))).result

    assert (result.status, result.cost_usd) == ("completed", None)


@pytest.mark.parametrize(
    "unpriced",
    [
        {"model": "homemade", "max_cost_usd": 1},
        {"model": "homemade", "limits": Limits(conversation_cost_usd=1)},
        {"model": "homemade", "tenant_limits": TenantLimits(spend_usd=1)},
        {"fallback_model": "homemade", "max_cost_usd": 1},
        {"options": quick(allowed_models=["homemade"]), "max_cost_usd": 1},
        {"options": quick(advisor="homemade"), "max_cost_usd": 1},
    ],
)
def test_a_cost_limit_on_a_model_without_a_price_is_refused_at_start(unpriced):
    with pytest.raises(ConfigError, match="price of 'homemade'"):
        app(**unpriced)
    assert app(**unpriced, prices={"homemade": Price(0, 0, 0)}).agents


@pytest.mark.parametrize("dollars", [-1, math.inf, math.nan, "2"])
def test_a_price_is_a_finite_number(dollars):
    with pytest.raises(ConfigError, match="input"):
        Price(dollars, 1, 1)
