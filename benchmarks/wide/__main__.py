import argparse
import asyncio
import contextlib
import itertools
import math
import sys
import time
from collections.abc import Iterator

import uvloop

from benchmarks import app, report, rig, wide
from benchmarks.wide.cases import CASES, CROWD, Case
from benchmarks.wide.interfaces import INTERFACES, Interface, ViaClient, ViaCommands

FACTOR = 10
STEEP = 13
"""Growth beyond this is more than noise on top of `FACTOR`."""
COMMANDS = ["--version", "--help", "status", "list", "approvals", "dead list", "send bench hi --no-wait"]
MOST_START_MS = 300

Costs = dict[tuple[str, str, int], float]
"""CPU milliseconds by case, interface and size."""


async def measure(case: Case, name: str, via: Interface, size: int) -> float:
    work = await case.prepare(via, size)
    before, began = via.fleet.cpu_seconds(), time.monotonic()
    async with asyncio.timeout(120):
        await work()
    spent = {role: 1000 * (after - before[role]) for role, after in via.fleet.cpu_seconds().items()}
    shares = ", ".join(f"{role} {ms:,.0f}" for role, ms in spent.items())
    print(f"{case.name} {size:,}, {name}: {shares} ms of CPU, in {time.monotonic() - began:.2f} s", file=sys.stderr)
    return sum(spent.values())


async def open_interfaces(names: list[str], api_url: str, stack: contextlib.AsyncExitStack) -> dict[str, Interface]:
    async def opened(kind: type[Interface], fleet: rig.Fleet) -> Interface:
        await (via := await stack.enter_async_context(kind(fleet))).open()
        return via

    interfaces, helpers = {}, {}
    for name in names:
        if (shards := 3 if name == "Cluster" else 1) not in helpers:
            helpers[shards] = await opened(
                ViaClient, await stack.enter_async_context(rig.fleet(api_url, shards=shards))
            )
        via = interfaces[name] = await opened(INTERFACES[name], helpers[shards].fleet)
        via.helper = helpers[shards]
        await via.ask("steps 2")  # to warm up
    return interfaces


async def best_of_three(case: Case, name: str, via: Interface, size: int, good_enough: float) -> float:
    best = math.inf
    for _ in range(3):
        if (best := min(best, await measure(case, name, via, size))) <= good_enough:
            break
    return best


async def measure_cases(cases: list[Case], interfaces: dict[str, Interface]) -> Costs:
    """A case's two sizes are close in time, as the machine's speed drifts. But a crowd can only grow."""
    costs: Costs = {}
    groups = [[case] for case in cases if case.unit != CROWD] + [[case for case in cases if case.unit == CROWD]]
    for group in groups:
        for factor, case, (name, via) in itertools.product((1, FACTOR), group, interfaces.items()):
            if hasattr(via, case.needs):
                enough = math.inf if name == "CLI" else STEEP * costs.get((case.name, name, 1), 0)
                costs[case.name, name, factor] = await best_of_three(case, name, via, case.size * factor, enough)
    return costs


def cost_rows(cases: list[Case], names: list[str], costs: Costs) -> Iterator[list[str]]:
    def cell(case: Case, name: str) -> str:
        if not (usual := costs.get((case.name, name, 1))):
            return ""
        growth = costs[case.name, name, FACTOR] / usual
        return f"{usual:,.{int(usual < 10)}f} ({'**' * (growth > STEEP)}{growth:.1f}{'**' * (growth > STEEP)})"

    yield ["Case", "Usual size", *names]
    for case in cases:
        yield [f"`{case.name}`", f"{case.size:,} {case.unit}", *(cell(case, name) for name in names)]


async def start_rows(via: ViaCommands) -> list[list[str]]:
    async def milliseconds(command: str) -> float:
        began = time.monotonic()
        await via.run(*command.split())
        return 1000 * (time.monotonic() - began)

    rows = [["Command", "Start to exit, best of 3, ms", f"Under {MOST_START_MS}"]]
    for command in COMMANDS:
        best = min([await milliseconds(command) for _ in range(3)])
        rows.append([f"`turnfleet {command}`", f"{best:.0f}", "yes" if best < MOST_START_MS else "**no**"])
    return rows


def parse_arguments() -> argparse.Namespace:
    names = [*(case.name for case in CASES), "start"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wide", description=wide.__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=names, help=f"any of {', '.join(names)}")
    parser.add_argument("--via", nargs="+", choices=INTERFACES, default=list(INTERFACES), help="all by default")
    parser.add_argument("--times", type=int, default=1, help="multiply the usual sizes, to look further")
    parser.add_argument("--write", action="store_true", help="put the tables into docs/performance.md")
    args = parser.parse_args()
    if unknown := [name for name in args.cases if name not in names]:
        parser.error(f"there is no case {unknown[0]!r}; choose from {', '.join(names)}")
    return args


async def main() -> None:
    args = parse_arguments()
    parts, cases = [], [case._replace(size=case.size * args.times) for case in CASES if case.name in args.cases]
    async with contextlib.AsyncExitStack() as stack:
        interfaces = await open_interfaces(args.via, stack.enter_context(rig.model(app.script)), stack)
        if "start" in args.cases and "CLI" in interfaces:
            parts.append(report.table(await start_rows(interfaces["CLI"])))
        if costs := await measure_cases(cases, interfaces):
            legend = f"CPU at the usual size, in ms, and in brackets its growth at {FACTOR} times that size"
            parts[:0] = f"{legend}. On {report.machine()}.", report.table(cost_rows(cases, args.via, costs))
    print(text := "\n\n".join(parts))
    if args.write:
        report.write_section("wide", text)


if __name__ == "__main__":
    uvloop.run(main())
