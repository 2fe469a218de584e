import pytest

from tests.support.servers import require
from tests.workspace.desk import Desk, obey
from turnfleet import Agent, App
from turnfleet_tools.workspace import workspace_tools


@pytest.fixture
def root(tmp_path):
    require("bwrap")
    require("rg")
    return tmp_path / "workspaces"


@pytest.fixture
def open_desk(fleet, root):
    async def start(tool_workers=1, **options):
        agent = Agent("a", model="claude-sonnet-5-6", tools=workspace_tools(root, **options))
        return Desk(await fleet(App([agent]), obey, tool_workers=tool_workers), root)

    return start


@pytest.fixture
async def desk(open_desk):
    desk = await open_desk()
    await desk.ok("glob", pattern="*")  # makes the folder
    return desk
