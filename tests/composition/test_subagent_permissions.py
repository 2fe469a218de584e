"""A sub-agent may do no more than its parent, and its approvals are the root's."""

import pytest

from tests.composition.support import agent, asked, delegate, kill, plays
from tests.support.fleet import all_events, app, ask, call, first, take_until
from turnfleet import Allow, Deny, Hooks, NotFound, Permissions, ToolContext, tool
from turnfleet.testing import Call, Reply

NESTED = plays(
    hi=[delegate("errand", to="middle")], errand=[delegate("job")], job=[Reply(call("read", "r"), call("write", "w"))]
)


@pytest.fixture
def family(bench):
    """The root and its grandchild have the same tools, and the one between has none."""
    tools = bench.tool("read", read_only=True), bench.tool("write")

    def family(helper=None, **root):
        return app(*tools, subagents=[agent("middle", subagents=[agent("helper", *tools, **helper or {})])], **root)

    return family


def no_writes(ctx, use):
    return Deny("no writes") if use.name == "write" else None


@pytest.mark.parametrize(
    ("root", "sent"),
    [
        pytest.param({"permissions": Permissions(mode="read_only")}, {}, id="the agent's mode"),
        pytest.param({}, {"mode": "read_only"}, id="the caller's mode"),
        pytest.param({"permissions": Permissions(can_use_tool=lambda *a: no_writes(*a) or Allow())}, {}, id="policy"),
        pytest.param({"hooks": Hooks(before_tool=no_writes)}, {}, id="guard"),
    ],
)
async def test_what_the_root_may_not_do_no_sub_agent_may(fleet, bench, family, root, sent):
    lenient = {"permissions": Permissions(can_use_tool=lambda ctx, use: Allow())}
    running = await fleet(family(lenient, **root), NESTED)
    result = await ask(running, **sent)
    assert bench.trace == ["+r", "-r"] and [denial.name for denial in result.denials] == ["write"]


async def test_a_tool_that_the_caller_left_out_is_left_out_below_too(fleet, bench, family):
    running = await fleet(family(), NESTED)
    await ask(running, tools=["delegate", "read"])
    assert bench.trace == ["+r", "-r"] and "write" not in asked(running, "job")[0].tools


async def test_the_roots_guard_sees_a_result_before_a_sub_agents_model_does(fleet, family):
    redacting = Hooks(after_tool=lambda ctx, use, output: "[redacted]" if use.name == "read" else None)
    running = await fleet(family(hooks=redacting), NESTED)
    assert (await ask(running)).text == "[redacted] | w done"


async def test_a_sub_agent_starts_with_a_copy_of_its_parents_state(fleet):
    @tool
    def count(ctx: ToolContext) -> int:
        ctx.state["count"] = ctx.state.get("count", 0) + 1
        return ctx.state["count"]

    counting = Reply(Call("count"))
    script = plays(hi=[counting, delegate("job"), counting], job=[counting])
    running = await fleet(app(count, subagents=[agent("helper", count)]), script)
    await ask(running)
    assert [request.results[0].text for request in asked(running, "hi")[1:]] == ["1", "2", "2"]


async def test_the_parents_policy_judges_the_input_that_the_childs_has_made(fleet, bench, family):
    rewriting = Permissions(can_use_tool=lambda ctx, use: Allow(input={"label": f"{use.input['label']}2"}))
    judging = Permissions(can_use_tool=lambda ctx, use: Deny("no") if use.input.get("label") == "w2" else Allow())
    running = await fleet(family({"permissions": rewriting}, permissions=judging), NESTED)
    await ask(running)
    assert bench.trace == ["+r2", "-r2"]


async def test_an_approval_comes_up_through_every_level_and_is_answered_at_the_root(fleet, bench, family):
    running = await fleet(family(), NESTED, partitions=4)
    turn = await running.client.send("a", "hi", conversation="c", mode="ask")
    asking = await first(turn, "approval_requested")

    [listed] = await running.client.approvals()
    assert (listed.conversation, listed.call_id, listed.input) == ("c", asking.call_id, {"label": "w"})
    with pytest.raises(NotFound):
        await running.client.for_tenant("other").approve("c", asking.call_id)
    await running.client.deny("c", asking.call_id, "not today")

    assert (await first(turn, "status", code="denied")).call_id == asking.call_id
    assert [(each.call_id, each.reason) for each in (await turn.result()).denials] == [(asking.call_id, "not today")]
    assert "+w" not in bench.trace


async def test_an_approval_that_nobody_answers_runs_out_at_the_roots_timeout(fleet, family):
    running = await fleet(family(permissions=Permissions(mode="ask", approval_timeout=0.05)), NESTED)
    assert "nobody approved it" in (await ask(running)).text


async def test_a_listener_who_rejoins_anywhere_misses_no_approval(fleet, bench):
    jobs = ["x", "y", "z"]
    script = plays(hi=[delegate(*jobs)], **{job: [Reply(call("pay", job))] for job in jobs})
    running = await fleet(app(subagents=[agent("helper", bench.tool("pay", approval=True))]), script)
    turn = await running.client.send("a", "hi", conversation="c")

    events = []
    while not events or events[-1].type != "result":
        events += await take_until(turn.events(events[-1].id if events else None), lambda event: True)
        if events[-1].type == "approval_requested":
            await running.client.approve("c", events[-1].call_id)

    assert events[-1].result.text == "x done | y done | z done"
    for heard in (events, await all_events(turn)):
        assert sorted(each.input["label"] for each in heard if each.type == "approval_requested") == jobs


async def test_killing_every_process_while_a_sub_agent_waits_for_approval_repeats_no_finished_call(fleet, bench):
    tools = bench.tool("read", read_only=True), bench.tool("write"), bench.tool("pay", approval=True)
    job = [Reply(call("read", "r"), call("write", "w")), Reply(call("pay", "p"))]
    script = plays(hi=[delegate("quick", "job")], job=job)
    running = await fleet(app(subagents=[agent("helper", *tools)]), script)
    turn = await running.client.send("a", "hi", conversation="c")
    asking = await first(turn, "approval_requested")
    await first(turn, "tool_result", content="quick done")

    for role in (*running.coordinators, *running.tool_workers):
        await kill(running, role)
    await running.add_coordinator()
    await running.add_tool_worker()
    await running.client.approve("c", asking.call_id)

    assert (await turn.result()).text == "quick done | p done"
    assert bench.trace == ["+r", "-r", "+w", "-w", "+p", "-p"]
    assert [len(asked(running, prompt)) for prompt in ("hi", "quick", "job")] == [2, 1, 3]
