import asyncio

from tests.support.fleet import MODEL, Workbench, app, ask, call, first, until
from turnfleet import Agent, App, tool
from turnfleet.testing import Call, Reply
from turnfleet_tools.declared import declared_tool
from turnfleet_tools.toolset import Toolset
from turnfleet_worker.prompt.commands import Command, Expand, Template


class Growing(Toolset):
    name = "growing"

    def __init__(self, *names, **options):
        self.options = options
        self.lists = asyncio.Queue()
        for name in names:
            self.lists.put_nowait([name])

    async def serve(self, offer):
        async def run(ctx, arguments):
            return arguments

        while True:
            offer(
                [declared_tool(name, name, {"type": "object"}, run, **self.options) for name in await self.lists.get()]
            )


async def test_a_turn_waits_for_the_first_list_and_later_turns_get_a_changed_one(fleet):
    toolset = Growing("one")
    running = await fleet(app(toolset), [Reply(Call("one", {"x": 1})), "done", "again"], tool_workers=0)
    turn = await running.client.send("a", "hi", conversation="c")
    await running.add_tool_worker()
    await turn.result()

    toolset.lists.put_nowait(["one", "two", "read_result"])
    await until(lambda: "two" in running.coordinators[0].agent(("a",)).tool_names)
    await ask(running)

    assert (await first(turn, "turn_started")).setup.tools == ("one",)
    assert running.api.requests[1].results[0].text == '{"x":1}'
    assert running.api.requests[2].tools == ["one", "read_result", "two"]
    assert running.api.rejected == []


async def test_a_toolset_that_never_answers_holds_turns_up_only_once(fleet):
    running = await fleet(app(Growing()), ["hello"], lease_seconds=0.4)

    assert (await ask(running)).status == "completed"
    assert running.coordinators[0].agent(("a",)).toolsets == []


async def test_with_no_tool_worker_at_all_a_turn_goes_on_without_the_tools_and_says_so(fleet):
    running = await fleet(app(Growing("one")), ["hello"], tool_workers=0, lease_seconds=0.2)
    turn = await running.client.send("a", "hi")

    assert "growing" in (await first(turn, "status", code="tools_missing")).message
    assert (await turn.result()).status == "completed"


async def test_a_tool_that_goes_in_mid_turn_fails_its_call_and_leaves_the_prefix_alone(fleet):
    toolset, bench = Growing("one"), Workbench()
    script = [Reply(call("write", "a", held=True)), Reply(Call("one")), "done"]
    running = await fleet(bench.app(toolset), script, lease_seconds=0.2)
    turn = await running.client.send("a", "hi")
    await bench.reached("+a")

    toolset.lists.put_nowait(["two"])
    await until(lambda: "two" in running.coordinators[0].agent(("a",)).tool_names)
    bench.release("a")

    assert (await turn.result()).status == "completed"
    assert running.api.requests[2].tools == running.api.requests[0].tools
    assert running.api.requests[2].results[0].text.startswith("Did not run")


async def test_a_namesake_in_a_toolset_does_not_lead_to_another_agents_tool(fleet):
    @tool
    async def refund() -> str:
        return "refunded"

    agents = [Agent("a", model=MODEL, tools=[Growing("refund")]), Agent("b", model=MODEL, tools=[refund])]
    running = await fleet(App(agents), [Reply(Call("refund")), "done"])
    await ask(running)

    assert "there is no tool" in running.api.requests[1].results[0].text


async def test_a_toolsets_errand_is_not_offered_to_the_model(fleet):
    running = await fleet(app(Growing("wipe", errand=True)), ["hello"])
    await ask(running)

    assert running.api.requests[0].tools == []


async def test_a_toolsets_tools_run_in_its_pool(fleet):
    toolset = Growing("one")
    toolset.pool = "elsewhere"
    running = await fleet(app(toolset), [Reply(Call("one", {"x": 1})), "done"], tool_workers=0)
    await running.add_tool_worker(pools=["elsewhere"])
    await asyncio.wait_for(ask(running), 3)

    assert running.api.requests[1].results[0].text == '{"x":1}'


async def test_a_command_that_names_a_tool_which_is_not_listed_costs_no_other_tool(fleet):
    command = Command("look", "Looks.", Template(Expand("Look.", tools=["one", "absent"])))
    running = await fleet(app(Growing("one"), commands=[command]), ["hello", "seen"], lease_seconds=0.4)
    await ask(running)
    await ask(running, "/look")

    assert [request.tools for request in running.api.requests] == [["one", "read_result"]] * 2
