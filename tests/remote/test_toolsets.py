import asyncio

from tests.support.fleet import app, ask, first, until
from turnfleet.testing import Call, Reply
from turnfleet_tools.declared import declared_tool
from turnfleet_tools.toolset import Toolset


class Growing(Toolset):
    name = "growing"

    def __init__(self, *names):
        self.lists = asyncio.Queue()
        for name in names:
            self.lists.put_nowait([name])

    async def serve(self, offer):
        async def run(ctx, arguments):
            return arguments

        while True:
            offer([declared_tool(name, name, {"type": "object"}, run) for name in await self.lists.get()])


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
