"""Measure turnfleet beside the SDK's own tool loop and three durable peers, and say which targets it meets."""

import argparse
import json
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

from benchmarks import peers, report, targets
from benchmarks.targets import OURS, TARGETS, Report, Runs

HERE = Path(__file__).resolve().parent
PEERS = ["sdk", *peers.DURABLE]
FAR_BEHIND = 1.3
"""A durable peer whose figure is this many times the best one's is not run again: no target depends on it."""


def measure(system: str, workload: str, args: argparse.Namespace) -> Report:
    named = [args.adapter] if system == OURS else peers.arguments(system)
    command = [sys.executable, str(args.yardstick / "run.py"), *named, workload, *args.flags, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, env=peers.environment())
    if done.returncode:
        sys.exit(f"this run failed: {shlex.join(command)}\nTo go on from here, add --results {args.results}")
    return {**json.loads(done.stdout), "system": system}


def is_needed(system: str, workload: str, runs: Runs) -> bool:
    if system not in peers.DURABLE:
        return system == OURS or any(target.sdk for target in TARGETS[workload])
    for figure in (target.figure for target in TARGETS[workload] if target.durable):
        so_far = {name: figure.median(runs[name]) for name in peers.DURABLE if runs[name]}
        if system not in so_far or so_far[system] < FAR_BEHIND * min(so_far.values()):
            return True
    return False


def compare(workload: str, args: argparse.Namespace) -> Runs:
    """The systems take turns, so that a change in the machine's load falls on all."""
    runs: Runs = defaultdict(list)
    for saved in map(json.loads, args.results.read_text().splitlines()):
        if saved["workload"] == workload:
            runs[saved["system"]].append(saved)
    for number in range(1, args.runs + 1):
        for system in (OURS, *args.peers):
            if len(runs[system]) < number and is_needed(system, workload, runs):
                runs[system].append(measured := measure(system, workload, args))
                with args.results.open("a") as results:
                    print(json.dumps(measured), file=results)
                figures = "; ".join(f"{figure.title}: {figure.show([measured])}" for figure, *_ in TARGETS[workload])
                print(f"{time.strftime('%X')} {workload}, run {number}, {system}: {figures}", file=sys.stderr)
    return runs


def describe(results: dict[str, Runs], count: int) -> str:
    reports = (each for runs in results.values() for reports in runs.values() for each in reports)
    versions = {name: version for each in reports for name, version in each["versions"].items() if name != "redis"}
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    parts = [
        f"Medians of {count} on {report.machine()}. † Fewer runs, as it was far behind the best durable peer.",
        *(report.table(rows(results)) for rows in (targets.figure_rows, targets.target_rows, targets.process_rows)),
        f"Versions: {listed}.",
    ]
    return "\n\n".join(parts)


def chart(results: dict[str, Runs]) -> str:
    panels = {}
    for workload, runs in results.items():
        for figure in (target.figure for target in TARGETS[workload] if target.durable):
            panels[f"{workload}: {figure.title}"] = {
                name: figure.median(runs[name]) for name in (OURS, *PEERS) if runs[name]
            }
    return report.bar_chart(panels, highlight=OURS)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(TARGETS)}; all by default")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="those to run; all by default")
    add("--runs", type=int, default=3, help="how many runs each median is taken from (3)")
    add("--results", type=Path, help="where each run is saved; those that it holds are not made again")
    add("--write", action="store_true", help="put the tables and a chart into docs/performance.md")
    add("--yardstick", type=Path, default=HERE.parents[1] / "shared/yardstick", help="the folder that holds run.py")
    add("--adapter", default=str(HERE / "yardstick.py"), help="the adapter to measure as turnfleet")
    add("--flags", type=shlex.split, default=[], help="passed to run.py, as in --flags='--port 22000 --calls 10'")
    args = parser.parse_args()
    if unknown := [name for name in args.workloads if name not in TARGETS]:
        parser.error(f"there is no workload {unknown[0]!r}; choose from {', '.join(TARGETS)}")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    if args.write and args.workloads:
        parser.error("--write needs all workloads")
    if not (args.yardstick / "run.py").is_file():
        parser.error(f"the yardstick is not in {args.yardstick}; name its folder with --yardstick")
    args.results = args.results or peers.TOOLS / "bench" / time.strftime("%Y%m%d-%H%M%S.jsonl")
    return args


def main() -> None:
    args = parse_arguments()
    for peer in args.peers:
        peers.arguments(peer)  # so that no installation comes between two runs
    args.results.parent.mkdir(parents=True, exist_ok=True)
    args.results.touch()
    print(f"saving each run in {args.results}", file=sys.stderr)
    results = {workload: compare(workload, args) for workload in args.workloads or TARGETS}
    print(text := describe(results, args.runs))
    if args.write:
        report.PAGE.with_suffix(".svg").write_text(chart(results))
        report.write_section("compare", f"![CPU per call and gap, for each system](performance.svg)\n\n{text}")


if __name__ == "__main__":
    main()
