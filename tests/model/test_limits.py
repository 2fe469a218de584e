import pytest

from tests.model.support import app, endless, goes_on, listen, look, looking, replace_coordinator
from tests.support.fleet import ask, call
from turnfleet import Limits
from turnfleet.testing import Fault, Reply

FORTY_CENTS = {"input_tokens": 0, "output_tokens": 40_000}


async def test_a_turn_stops_at_its_cost_and_the_next_starts_from_zero(fleet):
    running = await fleet(app(look, max_cost_usd=1), lambda _: looking(usage=FORTY_CENTS))

    heard = await listen(running)

    assert (heard.ending, heard.result.steps) == (("limit_reached", "max_cost_usd"), 3)
    assert heard.result.cost_usd == pytest.approx(1.2, abs=0.01)
    await goes_on(running)


async def test_a_final_answer_that_goes_over_the_limit_is_still_delivered(fleet):
    running = await fleet(app(max_cost_usd=0.1), [Reply("Dear.", usage=FORTY_CENTS)])

    assert (await listen(running)).ending == ("completed", "end_turn")


async def test_discarded_attempts_use_up_the_cost_limit(fleet):
    running = await fleet(app(max_cost_usd=1), lambda _: Reply(Fault(500), usage={"input_tokens": 300_000}))

    assert ((await listen(running)).ending, running.api.served) == (("limit_reached", "max_cost_usd"), 2)


async def test_a_conversation_stops_at_its_cost_until_the_limit_is_raised(fleet):
    running = await fleet(app(limits=Limits(conversation_cost_usd=0.7)), lambda _: Reply("Hi.", usage=FORTY_CENTS))

    reasons = [(await ask(running)).reason for _ in range(3)]

    assert (reasons, running.api.served) == (["end_turn", "end_turn", "conversation_cost_usd"], 2)
    await goes_on(running, conversation="another")
    await replace_coordinator(running, app(limits=Limits(conversation_cost_usd=2)))
    await goes_on(running)


@pytest.mark.parametrize(
    "stuck",
    [endless("So far"), Reply(call("read", "r", held=True)), Fault(headers={"retry-after": "600"})],
    ids=["in a stream", "in a call", "before a retry"],
)
async def test_the_deadline_stops_a_turn_wherever_it_waits(fleet, bench, stuck, monkeypatch):
    monkeypatch.setattr("turnfleet_worker.driver.LINGER_SECONDS", 0)
    read = bench.tool("read", read_only=True)
    running = await fleet(app(read, limits=Limits(deadline=0.3)), [stuck])

    assert (await listen(running)).ending == ("limit_reached", "deadline")

    await replace_coordinator(running, app(read))
    await goes_on(running)


async def test_the_task_budget_is_told_to_the_model_unchanged_and_enforced(fleet):
    script = [looking(usage={"output_tokens": 12_000})] * 2
    running = await fleet(app(look, limits=Limits(task_budget=20_000)), script)

    assert (await listen(running)).ending == ("limit_reached", "task_budget")
    await goes_on(running)
    assert [each.body["output_config"]["task_budget"]["total"] for each in running.api.requests] == [20_000] * 3


async def test_the_token_budget_counts_output_and_results_and_stops_at_ninety_percent(fleet):
    step = looking(tokens=1_300, usage={"output_tokens": 1_800})
    running = await fleet(app(look, limits=Limits(token_budget=10_000)), lambda _: step)

    heard = await listen(running)

    assert (heard.ending, heard.result.steps) == (("limit_reached", "token_budget"), 3)
    await goes_on(running)


async def test_under_a_token_budget_three_small_steps_in_a_row_end_the_turn(fleet):
    script = [looking(), looking(), looking(tokens=1_000), looking(), looking(), looking()]
    running = await fleet(app(look, limits=Limits(token_budget=1_000_000)), script)

    heard = await listen(running)

    assert (heard.ending, heard.result.steps) == (("limit_reached", "diminishing_returns"), 6)
    await goes_on(running)
