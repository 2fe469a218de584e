"""Cost, the task budget and metrics."""

import asyncio
import secrets

import pytest
from prometheus_client import REGISTRY

from tests.context.talk import SUMMARY, prose, reads, reply, stages
from tests.support.fleet import until
from turnfleet import Limits
from turnfleet.testing import Reply

FREE = dict.fromkeys(["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"], 0)
A_MILLION_OUT = FREE | {"output_tokens": 1_000_000}


@pytest.mark.parametrize(("text", "tries"), [(SUMMARY, 1), ("", 3)])
async def test_summaries_count_in_the_turns_cost_also_if_they_fail(start, text, tries):
    talk = await start(Reply(text, usage=A_MILLION_OUT), context_window=10_000)
    await talk.chat(1, 9_000)
    result = await talk.say("Go on.", Reply(usage=FREE))

    assert result.usage.output_tokens == tries * 1_000_000
    assert result.cost_usd == pytest.approx(10 + (tries - 1) * 0.5)  # the agent's model first, then the small one


async def test_a_digest_that_outlasts_its_turn_counts_in_the_next(start):
    go_on = asyncio.Event()
    talk = await start(Reply(go_on, SUMMARY, usage=A_MILLION_OUT), context_window=20_000)
    await talk.chat(2, 5_500)
    turn = await talk.send("Go on.")
    assert (await turn.result()).cost_usd < 0.1

    await until(lambda: talk.summaries)
    talk.summary = Reply(SUMMARY, usage=FREE)
    go_on.set()
    await talk.finish(turn)
    assert (await talk.say("Go on.", Reply(usage=FREE))).cost_usd == pytest.approx(0.5)


async def test_the_task_budget_carries_across_a_compaction(start):
    talk = await start(context_window=20_000, limits=Limits(task_budget=21_000))
    result = await talk.say("Look.", *reads(40, 1_000))

    budgets = [request.body["output_config"]["task_budget"] for request in talk.steps]
    assert stages(talk.events) == [("microcompact", "threshold")]
    assert budgets[0] == {"type": "tokens", "total": 21_000}
    assert budgets[-1] == {"type": "tokens", "total": 21_000, "remaining": pytest.approx(6_000, abs=1_500)}
    assert result.reason == "task_budget"
    assert result.steps == pytest.approx(21, rel=0.25)  # results are counted by estimate


async def test_what_is_cut_from_a_result_does_not_count_against_the_task_budget(start):
    talk = await start(limits=Limits(task_budget=20_000))
    result = await talk.say("Look.", *reads(1, 100_000))

    assert (result.status, result.reason) == ("completed", "end_turn")


async def test_metrics_tell_of_edits_summaries_fill_and_the_breaker(start):
    def metric(name, **labels):
        return REGISTRY.get_sample_value(f"turnfleet_{name}", {"agent": agent, **labels})

    agent = f"agent-{secrets.token_hex(4)}"  # the registry is the process's
    talk = await start("", name=agent, context_window=10_000)
    await talk.say("Go on.", reply(prose(9_000)))
    await talk.say("Go on.")
    talk.summary = SUMMARY
    await talk.say("Go on.")

    (event,) = [event for event in talk.events if event.type == "compacted"]
    compactions = {"stage": "autocompact", "trigger": "threshold"}
    assert [metric("compactions_total", **compactions, outcome=each) for each in ("ok", "failed")] == [1, 3]
    assert metric("compaction_tokens_total", stage="autocompact", when="before") == event.tokens_before
    assert metric("compaction_tokens_total", stage="autocompact", when="after") == event.tokens_after
    assert [metric("summary_duration_seconds_count", kind="full", outcome=each) for each in ("ok", "failed")] == [1, 3]
    assert [metric("window_fill_ratio_bucket", le=bound) for bound in ("0.25", "+Inf")] == [2, 3]
    assert metric("compaction_breaker_trips_total") == 1
