import asyncio
import os
import secrets
import subprocess
import sys
import tempfile
import tracemalloc

import psutil
import pytest

from tests.support.fleet import all_events, first, until
from tests.support.servers import require
from turnfleet import ConfigError
from turnfleet_tools.workspace import Sandbox
from turnfleet_tools.workspace.sandbox import Launcher


class Sleepers:
    """Processes that can be told from all others by how long they sleep."""

    def __init__(self):
        self.command = f"sleep 60.{secrets.randbelow(10**9)}"

    def count(self):
        return sum(each.info["cmdline"] == self.command.split() for each in psutil.process_iter(["cmdline"]))


async def test_output_and_status(desk):
    assert await desk.bash("pwd; echo err > /dev/stderr; cat") == "/workspace\nerr"
    assert await desk.bash("echo a | grep b") == "Exit code 1"
    failure = await desk.fails("bash", command="seq 100000; echo the cause; exit 3")
    assert failure.startswith("Exit code 3\n1\n2\n")
    assert failure.endswith("100000\nthe cause")
    assert "no NUL" in await desk.fails("bash", command="echo \0")
    assert "3600" in await desk.fails("bash", command="true", timeout=3601)


async def test_a_command_sees_only_what_it_is_given(open_desk, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKER_SECRET", "hunter2")
    (kit := tmp_path / "kit").mkdir()
    (kit / "tool").write_text("mounted")
    (tmp_path / "private").write_text("hunter2")
    desk = await open_desk(sandbox=Sandbox(mounts=[kit], env={"GIVEN": "yes"}))
    await desk.beside("other").bash("echo hunter2 > theirs")

    seen = await desk.bash(f"env; cat /proc/*/environ {kit}/tool {tmp_path}/private {desk.root}/*/theirs; ls; true")

    assert "GIVEN=yes" in seen and "mounted" in seen and "hunter2" not in seen
    assert await desk.bash(f"for d in / /usr/bin /dev {kit} /tmp .; do [ -w $d ] && echo $d; done") == "/tmp\n."


@pytest.mark.parametrize("network", [False, True])
async def test_the_network_is_off_unless_allowed(open_desk, network):
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as server:
        desk = await open_desk(sandbox=Sandbox(network=network))
        [result] = await desk.batch(
            ("bash", {"command": f": </dev/tcp/127.0.0.1/{server.sockets[0].getsockname()[1]}"})
        )
    assert ("refused" in result.text) is result.is_error is not network


async def test_a_read_only_command_cannot_write_even_through_git_config(desk):
    require("git")
    await desk.bash("git init -q; git config core.fsmonitor 'touch planted; false'")
    assert "Read-only file system" in await desk.bash("git status")
    assert not (desk.folder / "planted").exists()


async def test_limits(open_desk):
    desk = await open_desk(sandbox=Sandbox(memory_mb=64, file_mb=2, tmp_mb=1))
    assert "memory exhausted" in await desk.fails("bash", command="dd if=/dev/zero of=/dev/null bs=100M count=1")
    assert "No space left" in await desk.fails("bash", command="head -c 1500K /dev/zero > /tmp/f")
    await desk.fails("bash", command="ulimit -f unlimited; head -c 3M /dev/zero > f")
    assert (desk.folder / "f").stat().st_size == 2 * 2**20


AS_A_PLAIN_USER = """
import asyncio, os, pathlib, sys
from turnfleet_tools.workspace.folders import Folders
from turnfleet_tools.workspace.sandbox import Launcher, Sandbox

async def main(root):
    await asyncio.to_thread(int)  # imports all that threads need
    if os.getuid() == 0:
        os.chown(root, 65534, 65534), os.setgid(65534), os.setuid(65534)
    launcher = await Launcher.open(Sandbox(processes=8), root)
    (folder := root / ("0" * 32)).mkdir()
    script = "mkdir -p a/b; chmod 0 a/b a .; for i in 1 2 3 4 5 6 7 8 9 10 11 12; do sleep 5 & done"
    await launcher.program(["sh", "-c", script], folder, read_only=False).run(30, sys.stdout.buffer.write)
    await Folders(root, None).discard(folder.name, launcher)

asyncio.run(main(pathlib.Path(sys.argv[1])))
"""


def test_a_worker_that_is_not_root_limits_processes_and_removes_locked_folders(root):
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run([sys.executable, "-c", AS_A_PLAIN_USER, folder], capture_output=True, text=True)
        assert (done.returncode, os.listdir(folder)) == (0, []), done.stderr
    assert "fork" in done.stdout


async def test_output_streams_and_cancel_kills_the_whole_tree(desk):
    sleepers = Sleepers()
    command = f"trap '' TERM; setsid {sleepers.command} & ({sleepers.command} &); echo going; {sleepers.command}"
    turn = await desk.start(("bash", {"command": command}))
    assert (await first(turn, "tool_progress")).text == "going\n"
    await until(lambda: sleepers.count() == 3)

    await desk.client.cancel("c")

    await until(lambda: sleepers.count() == 0)
    assert (await turn.result()).status == "cancelled"


@pytest.mark.parametrize("pod_is_sandbox", [False, True])
async def test_nothing_outlives_a_command_or_its_timeout(open_desk, pod_is_sandbox):
    desk, sleepers = await open_desk(sandbox=Sandbox(pod_is_sandbox=pod_is_sandbox)), Sleepers()
    assert await desk.bash(f"set -m; {sleepers.command} & echo left") == "left"
    assert "Killed after 0.2 s" in await desk.fails("bash", command=f"timeout 60 {sleepers.command}; :", timeout=0.2)
    await until(lambda: sleepers.count() == 0)


async def test_a_flood_of_output_is_neither_kept_nor_streamed(desk):
    tracemalloc.start()
    try:
        events = await all_events(await desk.start(("bash", {"command": "yes | head -c 100M; echo end"})))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10 * 2**20
    assert sum(len(event.text) for event in events if event.type == "tool_progress") < 2**20
    assert desk.fleet.api.requests[-1].results[0].text.rstrip().endswith("y\nend")


@pytest.mark.parametrize(
    ("setting", "aborting"), [("writes", ["exit 1"]), ("all", ["exit 1", "cat missing"]), ("never", [])]
)
async def test_which_failures_abort_siblings(open_desk, setting, aborting):
    desk = await open_desk(abort_siblings=setting)
    for command in ("exit 1", "cat missing", "echo a > a; diff a /dev/null"):
        _, sibling = await desk.batch(("bash", {"command": command}), ("bash", {"command": "touch b"}))
        assert sibling.text.startswith("Did not run") is (command in aborting), command


async def test_without_a_sandbox_the_worker_does_not_start(open_desk, tmp_path, monkeypatch):
    (programs := tmp_path / "bin").mkdir()
    (programs / "rg").symlink_to(require("rg"))
    monkeypatch.setenv("PATH", str(programs))
    with pytest.raises(ConfigError, match=r"need bwrap.*pod_is_sandbox"):
        await open_desk()

    (programs / "bwrap").write_text("#!/bin/sh\necho No permissions to create a namespace; exit 1")
    (programs / "bwrap").chmod(0o755)
    with pytest.raises(ConfigError, match=r"No permissions.*pod_is_sandbox"):
        await open_desk()

    desk = await open_desk(sandbox=Sandbox(pod_is_sandbox=True))
    await desk.ok("write", path="f", content="hit")
    assert await desk.bash("pwd") == str(desk.folder)
    assert await desk.ok("grep", pattern="hit") == "f:1:hit"
    assert not desk.fleet.app.tools["bash"].traits({"command": "ls"}).read_only


async def test_a_mount_may_not_show_the_other_workspaces(root):
    with pytest.raises(ConfigError, match="would see each other"):
        await Launcher.open(Sandbox(mounts=[root.parent]), root)
