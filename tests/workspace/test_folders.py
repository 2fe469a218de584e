import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.fleet import until
from tests.support.servers import require
from turnfleet import ConfigError, InvalidRequest
from turnfleet_tools.workspace import Sandbox, workspace_tools
from turnfleet_tools.workspace.folders import Folders


async def test_set_up_runs_once_with_the_callers_context(open_desk):
    contexts = []

    def setup(ctx, folder):
        contexts.append(ctx.context)
        (folder / "f").write_text("ready")

    desk = await open_desk(setup=setup)
    results = await desk.batch(*[("bash", {"command": "cat f"})] * 3, context={"token": "t"})

    assert [result.text for result in results] == ["ready"] * 3
    assert contexts == [{"token": "t"}]
    assert not {"put_file", "get_file", "discard_workspace"} & set(desk.fleet.api.requests[0].tools)


async def test_a_failed_set_up_leaks_nothing_and_is_tried_again(open_desk):
    faults = [RuntimeError("token hunter2 was refused")]

    async def setup(ctx, folder):
        (folder / f"left with {len(faults)} faults").touch()
        if faults:
            raise faults.pop()

    desk = await open_desk(setup=setup)
    failure = await desk.fails("bash", command="ls")
    assert "could not be set up" in failure and "hunter2" not in failure
    assert [path.name for path in desk.root.rglob("*")] == [".unfinished"]
    assert await desk.bash("ls") == "left with 0 faults"


async def test_of_two_workers_that_set_up_at_once_one_wins(tmp_path):
    class Conversation:
        tenant = conversation = "c"
        name = None

        async def asset(self, _):
            return self.name

        async def own(self, _, value):
            self.name = self.name or value
            return self.name

    both, ctx = asyncio.Barrier(2), Conversation()

    async def setup(ctx, folder):
        await both.wait()

    workers = [Folders(tmp_path, setup) for _ in range(2)]
    workers[0].prepare()
    one, other = await asyncio.gather(*(worker.of(ctx) for worker in workers))
    assert one == other
    assert set(tmp_path.rglob("*")) == {one, tmp_path / ".unfinished"}


def test_what_a_crashed_set_up_left_is_removed_at_a_later_start(tmp_path):
    for name in ("old", "running"):
        (tmp_path / ".unfinished" / name).mkdir(parents=True)
    os.utime(tmp_path / ".unfinished/old", (0, 0))
    Folders(tmp_path, None).prepare()
    assert os.listdir(tmp_path / ".unfinished") == ["running"]


async def test_a_folder_that_is_gone_is_not_made_again(desk):
    shutil.rmtree(desk.folder)
    assert "workspace is gone" in await desk.fails("bash", command="touch f")
    assert "workspace is gone" in await desk.fails("write", path="f", content="x")
    assert desk.folders == []


async def test_files_go_in_and_out_and_delete_removes_only_its_own_folder(desk, tmp_path):
    kept, other = desk.folder, desk.beside("../other")
    (kept / "f").touch()
    await desk.client.put_file("../other", "in/data", b"\0\xff")
    await other.bash(f"cat in/data in/data > out; ln -s {kept} link; chmod 500 in")

    assert await desk.client.get_file("../other", "out") == b"\0\xff\0\xff"
    with pytest.raises(InvalidRequest, match="No such file"):
        await desk.client.get_file("c", "out")

    await desk.client.delete("../other")
    await until(lambda: desk.folders == [kept])
    assert (kept / "f").exists()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: workspace_tools(""),
        lambda: workspace_tools("w", abort_siblings=True),
        lambda: workspace_tools("w", setup="git clone"),
        lambda: Sandbox(mounts="/opt"),
        lambda: Sandbox(pod_is_sandbox="false"),
        lambda: Sandbox(memory_mb=0),
    ],
)
def test_mistakes_are_named_at_once(mistake):
    with pytest.raises(ConfigError):
        mistake()


def test_the_coder_example_returns_its_fix(root):
    require("git")
    example = Path(__file__).parents[2] / "examples/coder/run.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.index("FAILED") < done.stdout.index("OK") < done.stdout.index("+++ b/stats.py")
