"""Sub-agents are conversations of their own, which run in parallel while their parent is parked."""

import asyncio

import msgspec
import pytest

from tests.composition.support import Crash, agent, asked, delegate, plays, seen, system_of
from tests.support.fleet import all_events, app, ask, call, first, until
from turnfleet import App, ConfigError, Limits, TenantLimits, ToolContext, UnknownAgent, tool
from turnfleet.testing import Call, Fault, Reply

JOBS = [f"job{number}" for number in range(5)]
ALL_DONE = " | ".join(f"{job} done" for job in JOBS)


def with_helper(*tools, **options):
    return app(subagents=[agent("helper", *tools)], **options)


async def test_a_sub_agent_needs_only_its_name_and_a_prompt_and_sees_nothing_else(fleet):
    helper = agent("helper", system="You help.", description="Does odd jobs.", commands=["/help"])
    running = await fleet(app(subagents=[helper]), plays(secret=[delegate("/help")]))
    assert (await ask(running, "secret")).text == "/help done"

    parent, child, _ = running.api.requests
    [offered] = (each for each in parent.body["tools"] if each["name"] == "delegate")
    assert offered["input_schema"]["required"] == ["agent", "prompt"]
    assert "helper: Does odd jobs." in offered["description"]
    assert system_of(child) == "You help." and "secret" not in seen(child)


async def test_a_caller_cannot_send_to_a_sub_agent(fleet):
    running = await fleet(with_helper())
    with pytest.raises(UnknownAgent):
        await ask(running, agent="helper")


@pytest.mark.parametrize("redis", ["real", "fake"])
async def test_with_one_slot_a_parent_and_its_five_sub_agents_finish(fleet, request, redis):
    url = request.getfixturevalue("fleet_redis_url" if redis == "real" else "fake_redis_url")
    running = await fleet(with_helper(), plays(hi=[delegate(*JOBS)]), redis_url=url, coordinators=0)
    await running.add_coordinator(concurrency=1)
    assert (await ask(running)).text == ALL_DONE


async def test_they_also_finish_for_a_tenant_that_may_run_one_turn(fleet):
    capped = App([agent("a", subagents=[agent("helper")])], tenant_limits=TenantLimits(running_turns=1))
    running = await fleet(capped, plays(hi=[delegate(*JOBS)]), lease_seconds=1)
    assert (await ask(running)).text == ALL_DONE


async def test_five_stream_at_once_on_any_coordinator_while_the_parent_holds_no_slot(fleet):
    gates = {job: asyncio.Event() for job in JOBS}
    script = plays(hi=[delegate(*JOBS)], **{job: [Reply(gate, f"{job} done")] for job, gate in gates.items()})
    running = await fleet(with_helper(), script, coordinators=0)
    coordinators = [await running.add_coordinator(concurrency=slots) for slots in (2, 3)]
    turn = await running.client.send("a", "hi")

    await until(lambda: running.api.open_streams == 5 and all(asked(running, job) for job in JOBS))
    assert [len(each.leases) for each in coordinators] == [2, 3]
    for job in reversed(JOBS):
        gates[job].set()
        await first(turn, "tool_result", content=f"{job} done")
    assert (await turn.result()).text == ALL_DONE


async def test_context_flows_down_and_progress_flows_up_through_every_level_and_partition(fleet):
    @tool(read_only=True)
    async def who(ctx: ToolContext) -> str:
        ctx.progress("asking")
        await until(lambda: ctx.conversation in heard)
        return f"{ctx.tenant} {ctx.conversation} {ctx.context['customer']}"

    async def converse(name):
        turn = await client.send("a", "hi", conversation=name, context={"customer": "u9"})
        progress = await first(turn, "tool_progress", text="asking")
        heard.add(name)
        assert progress.call_id == (await first(turn, "tool_started")).call_id
        return (await turn.result()).text

    heard, names = set(), ["c/1", "c/2", "c/3", "d", "e", "f"]
    nested = app(subagents=[agent("middle", subagents=[agent("helper", who)])])
    script = plays(hi=[delegate("pass", to="middle")], job=[Reply(Call("who"))], **{"pass": [delegate("job")]})
    running = await fleet(nested, script, partitions=4, coordinators=2)
    client = running.client.for_tenant("acme")

    assert await asyncio.gather(*map(converse, names)) == [f"acme {name} u9" for name in names]


async def test_a_sub_agents_structured_output_is_its_answer(fleet):
    class Count(msgspec.Struct):
        count: int

    running = await fleet(
        app(subagents=[agent("helper", output=Count)]), plays(hi=[delegate("job")], job=['{"count": 3}'])
    )
    assert (await ask(running)).text == '{"count":3}'


async def test_the_parent_hears_what_a_failed_sub_agent_had_done_and_its_siblings_go_on(fleet, bench):
    script = plays(hi=[delegate("bad", "good")], bad=[Reply(call("write", "w")), Fault(404, message="no model")])
    running = await fleet(with_helper(bench.tool("write")), script)
    assert (await ask(running)).status == "completed"

    failed, fine = asked(running, "hi")[-1].results
    assert failed.is_error and "ended as failed" in failed.text and 'write({"label":"w"})' in failed.text
    assert fine.text == "good done"


async def test_a_turn_starts_only_so_many(fleet):
    script = plays(hi=[delegate(*JOBS[:2]), delegate(*JOBS[2:])])
    running = await fleet(with_helper(limits=Limits(subagents=3)), script)
    refused = "Did not run: a turn may start 3 sub-agents at most."
    assert (await ask(running)).text == f"job2 done | {refused} | {refused}"


def test_they_nest_three_levels_deep_at_most():
    deepest = agent("a", subagents=[agent("b", subagents=[agent("c", subagents=[agent("d")])])])
    with pytest.raises(ConfigError, match="4 levels deep"):
        agent("root", subagents=[deepest])


async def test_a_takeover_starts_no_sub_agent_twice(fleet, bench):
    script = plays(hi=[delegate(*JOBS)], **{job: [Reply(call("write", job))] for job in JOBS})
    crash = Crash(script, when=lambda request: request.results)
    running = await fleet(with_helper(bench.tool("write")), crash)
    turn = await running.client.send("a", "hi")
    await crash.happen(running, streams=5)

    events = await all_events(turn)
    assert events[-1].result.text == ALL_DONE
    assert sum(event.type == "tool_started" for event in events) == 5
    assert sorted(mark for mark in bench.trace if mark[0] == "+") == [f"+{job}" for job in JOBS]
