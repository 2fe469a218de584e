"""What the workspace tools cost: `python -m benchmarks.workspace`.

Searches and `true` are timed inside the tool worker, from the tool's call to its return, so without the queue.
"""

import asyncio
import functools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import psutil

from tests.support.fleet import MODEL, first, until
from tests.support.servers import Server
from tests.workspace.desk import Desk, obey
from turnfleet import Agent, App, Tool, ToolContext, workspace_tools
from turnfleet.testing import Fleet

FILES = 50_000
ROUNDS = 15

durations: list[float] = []
verdicts: list[bool] = []


def add_stopwatch(tool: Tool) -> None:
    invoke = tool.invoke

    async def timed(ctx: ToolContext, arguments: dict[str, Any]) -> Any:
        began = time.perf_counter()
        try:
            return await invoke(ctx, arguments)
        finally:
            durations.append(time.perf_counter() - began)

    tool.invoke = timed  # type: ignore[method-assign]


def report(line: str, met: bool) -> None:
    verdicts.append(met)
    print(f"{'met   ' if met else 'MISSED'} {line}", flush=True)


async def milliseconds(call: Callable[[], Awaitable[object]]) -> float:
    await call()
    return durations[-1] * 1000


async def searches(desk: Desk) -> None:
    for number in range(FILES):
        file = desk.folder / f"package{number // 100}" / f"module{number}.py"
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"def function{number}():\n    return {number}\n" * 20)
    for name, input, arguments in (
        ("grep", {"pattern": r"function4242\d\("}, ["-n", r"function4242\d\("]),
        ("glob", {"pattern": "*777.py"}, ["--files", "-g", "*777.py"]),
    ):
        ours, alone = [], []
        for _ in range(ROUNDS):  # in turns, so that both meet the same load
            ours.append(await milliseconds(functools.partial(desk.ok, name, **input)))
            began = time.perf_counter()
            subprocess.run(["rg", *arguments, "."], cwd=desk.folder, capture_output=True, check=True)
            alone.append((time.perf_counter() - began) * 1000)
        tool, rg = statistics.median(ours), statistics.median(alone)
        line = f"{name}, {FILES:,} files: {tool:.0f} ms, ripgrep alone {rg:.0f} ms, {tool / rg:.2f} times (target 1.5)"
        report(line, tool <= 1.5 * rg)


async def start_up(desk: Desk) -> None:
    median = statistics.median([await milliseconds(lambda: desk.bash("true")) for _ in range(50)])
    report(f"sandboxed true: median {median:.1f} ms (target 30)", median < 30)


async def one_cancel(desk: Desk) -> float:
    turn = await desk.start(("bash", {"command": "setsid sleep 60 & (sleep 60 &); sleep 60 & echo going; wait"}))
    await first(turn, "tool_progress")
    [sandbox] = [child for child in psutil.Process().children() if child.name() == "bwrap"]
    tree = sandbox.children(recursive=True)
    began = time.perf_counter()
    await desk.client.cancel(desk.conversation)
    await until(lambda: not any(map(is_alive, tree)))
    elapsed = time.perf_counter() - began
    await turn.result()
    return elapsed * 1000


def is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


async def cancels(desk: Desk) -> None:
    ms = [await one_cancel(desk.beside(f"cancel{number}")) for number in range(20)]
    line = f"client.cancel to no process: median {statistics.median(ms):.0f} ms, worst {max(ms):.0f} ms (target 200)"
    report(line, max(ms) < 200)


async def flood(desk: Desk) -> None:
    memory = psutil.Process().memory_info
    before = peak = memory().rss
    printing = asyncio.create_task(desk.bash("yes | head -c 1G"))
    while not (await asyncio.wait([printing], timeout=0.01))[0]:
        peak = max(peak, memory().rss)
    printing.result()
    growth = (peak - before) / 2**20
    report(f"1 GB of output in {durations[-1]:.1f} s: the worker grew by {growth:.1f} MB (target 5)", growth < 5)


async def main(scratch: Path) -> None:
    tools = workspace_tools(scratch / "workspaces")
    for tool in tools:
        add_stopwatch(tool)
    with Server(scratch) as server:
        async with Fleet(App([Agent("a", model=MODEL, tools=tools)]), obey, redis_url=server.url) as fleet:
            desk = Desk(fleet, scratch / "workspaces")
            for measure in (start_up, flood, searches, cancels):
                await measure(desk)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
    print("All targets are met." if all(verdicts) else "A target is missed.")
    sys.exit(not all(verdicts))
