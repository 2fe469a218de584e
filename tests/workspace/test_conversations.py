"""The workspace of a conversation that delegates, is forked, is compacted or expires."""

import json

import pytest

from tests.support.fleet import MODEL, all_events, until
from tests.workspace.desk import Desk, obey
from turnfleet import Agent, App, workspace_tools


def delegation(*calls):
    return "delegate", {"agent": "helper", "prompt": json.dumps(calls)}


@pytest.fixture
async def team(fleet, root):
    tools = workspace_tools(root)
    helper = Agent("helper", model=MODEL, description="Helps.", tools=tools)
    return Desk(await fleet(App([Agent("a", model=MODEL, tools=tools, subagents=[helper])]), obey), root)


async def test_a_folder_that_a_sub_agent_made_is_its_parents(team):
    await team.batch(delegation(("bash", {"command": "echo one > f"})))
    assert await team.ok("read", path="f") == "1\tone"

    await team.client.delete("c")

    await until(lambda: team.folders == [])


async def test_a_sub_agent_has_not_seen_what_its_parent_has_read(team):
    await team.batch(("bash", {"command": "echo one > f"}), ("read", {"path": "f"}))

    await team.batch(delegation(("write", {"path": "f", "content": "blind"}), ("read", {"path": "f"})))

    written, read = team.fleet.api.requests[-2].results
    assert "has not been read" in written.text
    assert read.text == "1\tone"


async def test_a_fork_is_told_once_that_its_folder_is_new(desk):
    original = desk.folder
    await desk.bash("echo one > f")
    fork = desk.beside(await desk.client.fork("c"))

    assert "new workspace" in await fork.fails("read", path="f")
    assert "new workspace" in await fork.bash("echo two > f")
    assert await fork.bash("cat f") == "two"
    assert await desk.bash("cat f") == "one"

    await desk.client.delete(fork.conversation)
    await until(lambda: desk.folders == [original])


async def test_the_folder_goes_when_the_conversation_expires(fleet, root):
    agent = Agent("a", model=MODEL, tools=workspace_tools(root))
    desk = Desk(await fleet(App([agent]), obey, lease_seconds=1), root)
    await desk.bash("touch f")
    assert len(desk.folders) == 1

    await desk.start(("bash", {"command": "true"}), retention=0.01)

    await until(lambda: desk.folders == [])


async def test_a_file_comes_back_after_an_automatic_compaction(fleet, root):
    agent = Agent("a", model=MODEL, tools=workspace_tools(root), context_window=20_000)
    desk = Desk(await fleet(App([agent]), obey), root)
    await desk.ok("write", path="f", content="the content")

    for _ in range(20):
        events = await all_events(await desk.client.send("a", "filler " * 2000, conversation="c"))
        if any(event.type == "compacted" for event in events):
            break

    sent = desk.fleet.api.requests[-1].raw.decode()
    assert '"tool_use"' not in sent and "1\\tthe content" in sent
    await desk.ok("edit", path="f", old="content", new="change")
    assert desk.fleet.api.rejected == []
