"""Has the coder fix a failing test, on a coordinator and two tool workers: `python examples/coder/run.py [--live]`."""

import argparse
import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from contextlib import AsyncExitStack
from pathlib import Path

from story import REPLIES

from turnfleet import Client
from turnfleet.testing import ScriptedAPI
from turnfleet_broker.embedded import embedded

HERE = Path(__file__).parent


async def ask_for_a_fix(client: Client, repository: Path) -> bytes:
    """All that a calling service does."""
    turn = await client.send(
        "coder", "Fix the failing test.", conversation="c1", context={"repository": str(repository)}
    )
    async for event in turn.events():
        if event.type == "text":
            print(event.text, end="", flush=True)
        elif event.type == "tool_started":
            print(f"\n> {event.name} {event.input}", flush=True)
        elif event.type == "tool_result":
            print(textwrap.indent(str(event.content).rstrip(), "    "))
    if (result := await turn.result()).status != "completed":
        sys.exit(f"The turn ended as {result.status}: {result.reason}")
    patch = await client.get_file("c1", "fix.patch")
    await client.delete("c1")
    return patch


def make_repository(folder: Path) -> Path:
    shutil.copytree(HERE / "project", folder, ignore=shutil.ignore_patterns("__pycache__"))
    git = ["git", "-C", str(folder), "-c", "user.name=Example", "-c", "user.email=example@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add median", "--no-gpg-sign"]):
        subprocess.run([*git, *command], check=True)
    return folder


async def main(scratch: Path, live: bool) -> None:
    async with AsyncExitStack() as stack:
        url, _ = stack.enter_context(embedded(scratch))
        env = os.environ | {
            "TURNFLEET_REDIS_URL": url,
            "TURNFLEET_LOG_LEVEL": "error",
            "CODER_WORKSPACES": str(scratch / "workspaces"),
        }
        if not live:
            api = await stack.enter_async_context(ScriptedAPI(REPLIES))
            env |= {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": "scripted", "no_proxy": "127.0.0.1"}
        exits = []
        for role in ("worker", "tools", "tools"):
            command = [sys.executable, "-m", "turnfleet", role, "coder:app", "--metrics-port", "0"]
            process = await asyncio.create_subprocess_exec(*command, cwd=HERE, env=env)
            exits.append(asyncio.create_task(process.wait()))
            stack.push_async_callback(stop, process)
        client = await stack.enter_async_context(Client(url))
        fix = asyncio.create_task(ask_for_a_fix(client, make_repository(scratch / "origin")))
        await asyncio.wait([fix, *exits], return_when=asyncio.FIRST_COMPLETED)
        if fix.cancel():
            sys.exit("A worker has stopped; it says why above.")
        print(f"\n\n{fix.result().decode()}")


async def stop(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        process.terminate()
    await process.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--live", action="store_true", help="use the real API, with ANTHROPIC_API_KEY; costs money")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch), parser.parse_args().live))
