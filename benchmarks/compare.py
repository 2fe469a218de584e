"""Measure turnfleet beside the SDK's own tool loop, which stores nothing, and print a Markdown table."""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
SDK = ["sdk", "--env", "EAGER=1", "--env", "THREAD=0"]

Report = dict[str, Any]
"""What the yardstick prints for one run."""


class Figure(NamedTuple):
    title: str
    key: str
    decimals: int
    scale: float = 1

    def show(self, value: float) -> str:
        return f"{value * self.scale:,.{self.decimals}f}"


CPU = Figure("CPU per call, ms", "cpu_ms_per_call", 2)
GAP = Figure("median gap, ms", "gap_ms_p50", 2)
TIME = Figure("conversation time, s", "conversation_s_p50", 2)
MEMORY = Figure("memory per conversation, KiB", "pss_kib_per_conversation", 0)
STORED = Figure("stored per conversation, KB", "stored_bytes_per_conversation", 0, scale=1e-3)

FIGURES = {
    "tools": [CPU, STORED],
    "chat": [CPU],
    "paced": [CPU],
    "long": [CPU, STORED],
    "latency": [GAP],
    "overlap": [TIME],
    "crowd": [CPU, MEMORY],
}


class Comparison(NamedTuple):
    workload: str
    ours: list[Report]
    sdk: list[Report]


def measure(yardstick: Path, system: list[str], workload: str, flags: list[str]) -> Report:
    command = [sys.executable, str(yardstick / "run.py"), *system, workload, *flags, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"})
    if done.returncode:
        sys.exit(f"this run failed: {shlex.join(command)}")
    report: Report = json.loads(done.stdout)
    return report


def compare(workload: str, args: argparse.Namespace) -> Comparison:
    """The two systems take turns, so that a change in the machine's load falls on both."""
    comparison = Comparison(workload, [], [])
    for run in range(1, args.runs + 1):
        print(f"{workload}: run {run} of {args.runs}", file=sys.stderr)
        comparison.ours.append(measure(args.yardstick, [args.adapter], workload, args.flags))
        comparison.sdk.append(measure(args.yardstick, SDK, workload, args.flags))
    return comparison


def median(reports: list[Report], key: str) -> float:
    return float(statistics.median(report[key] for report in reports))


def figure_rows(comparisons: list[Comparison]) -> Iterator[list[str]]:
    yield ["Workload", "Figure", "turnfleet", "`sdk`", "Ratio"]
    for workload, our_reports, sdk_reports in comparisons:
        for figure in FIGURES[workload]:
            ours, sdk = median(our_reports, figure.key), median(sdk_reports, figure.key)
            ratio = f"{ours / sdk:.2f}" if sdk else ""
            if figure is TIME:
                ratio += f" ({ours / our_reports[0]['conversation_s_ideal']:.3f} of the ideal)"
            yield [f"`{workload}`", figure.title, figure.show(ours), figure.show(sdk), ratio]


def process_rows(comparisons: list[Comparison]) -> Iterator[list[str]]:
    processes = list(comparisons[0].ours[0]["cpu_ms_per_call_by_process"])
    yield ["Workload", *processes]
    for workload, reports, _ in comparisons:
        shares = [report["cpu_ms_per_call_by_process"] for report in reports]
        yield [f"`{workload}`", *(CPU.show(median(shares, process)) for process in processes)]


def table(rows: Iterator[list[str]]) -> str:
    head = next(rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(FIGURES)}; all by default")
    add("--runs", type=int, default=3, help="how many runs each median is taken from (3)")
    add("--yardstick", type=Path, default=HERE.parents[1] / "shared/yardstick", help="the folder that holds run.py")
    add("--adapter", default=str(HERE / "yardstick.py"), help="the adapter to measure, or the name of a peer")
    add("--flags", type=shlex.split, default=[], help="passed to run.py, as in --flags='--port 22000 --calls 10'")
    args = parser.parse_args()
    if unknown := [name for name in args.workloads if name not in FIGURES]:
        parser.error(f"there is no workload {unknown[0]!r}; choose from {', '.join(FIGURES)}")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    if not (args.yardstick / "run.py").is_file():
        parser.error(f"the yardstick is not in {args.yardstick}; name its folder with --yardstick")
    return args


def main() -> None:
    args = parse_arguments()
    comparisons = [compare(workload, args) for workload in args.workloads or FIGURES]
    print(f"Medians of {args.runs} on {os.cpu_count()} cores. `sdk` ran with `EAGER=1` and `THREAD=0`.\n")
    print(table(figure_rows(comparisons)))
    print("\nturnfleet's CPU per call by process, ms:\n")
    print(table(process_rows(comparisons)))


if __name__ == "__main__":
    main()
