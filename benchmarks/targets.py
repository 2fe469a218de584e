"""What turnfleet aims for on each of the yardstick's workloads, and the tables that say whether it gets there."""

import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks.peers import DURABLE

OURS = "turnfleet"

Report = dict[str, Any]
"""What the yardstick prints for one run."""
Runs = dict[str, list[Report]]
"""Those of one workload, by system."""


class Figure(NamedTuple):
    title: str
    key: str
    decimals: int
    scale: float = 1

    def each(self, reports: list[Report]) -> list[float]:
        return [report[self.key] * self.scale for report in reports]

    def median(self, reports: list[Report]) -> float:
        return statistics.median(self.each(reports))

    def show(self, reports: list[Report]) -> str:
        return f"{self.median(reports):,.{self.decimals}f}" if reports else ""


CPU = Figure("CPU per call, ms", "cpu_ms_per_call", 2)
GAP = Figure("median gap, ms", "gap_ms_p50", 2)
TIME = Figure("conversation time, s", "conversation_s_p50", 2)
MEMORY = Figure("memory per conversation, KiB", "pss_kib_per_conversation", 0)
STORED = Figure("stored per conversation, KB", "stored_bytes_per_conversation", 1, scale=1e-3)


class Target(NamedTuple):
    """The most that the figure may be: as a share of the SDK's, the best durable peer's or the ideal; or outright."""

    figure: Figure
    sdk: float | None = None
    durable: float | None = None
    ideal: float | None = None
    outright: float | None = None


TARGETS = {
    "tools": [Target(CPU, sdk=0.5, durable=0.1), Target(STORED, outright=40)],
    "chat": [Target(CPU, sdk=0.4, durable=0.1)],
    "long": [Target(CPU, sdk=0.5, durable=0.15), Target(STORED, outright=1000)],
    "paced": [Target(CPU, sdk=0.9, durable=0.35)],
    "latency": [Target(GAP, sdk=1, durable=0.25)],
    "overlap": [Target(TIME, ideal=1.03)],
    "crowd": [Target(MEMORY, sdk=1), Target(CPU, sdk=1.5)],
}


def figure_rows(results: dict[str, Runs]) -> Iterator[list[str]]:
    systems = [name for name in (OURS, "sdk", *DURABLE) if any(runs.get(name) for runs in results.values())]
    yield ["Workload", "Figure", OURS, *(f"`{name}`" for name in systems[1:])]
    for workload, runs in results.items():
        for figure, *_ in TARGETS[workload]:
            each = [runs.get(name, []) for name in systems]
            cells = [figure.show(reports) + "†" * (0 < len(reports) < len(runs[OURS])) for reports in each]
            yield [f"`{workload}`", figure.title, *cells]


def target_rows(results: dict[str, Runs]) -> Iterator[list[str]]:
    yield ["Workload", "Figure", "Against", "Ratio", "Round by round", "At most", "Met"]
    for workload, runs in results.items():
        for target in TARGETS[workload]:
            for against, theirs, most in _bars(target, runs):
                ratio = target.figure.median(runs[OURS]) / statistics.median(theirs)
                rounds = (ours / other for ours, other in zip(target.figure.each(runs[OURS]), theirs, strict=False))
                met = "yes" if ratio <= most else "**no**"
                yield [
                    f"`{workload}`",
                    target.figure.title.partition(",")[0],
                    against,
                    f"{ratio:.3f}",
                    ", ".join(f"{each:.2f}" for each in rounds),
                    f"{most:g}",
                    met,
                ]


def process_rows(results: dict[str, Runs]) -> Iterator[list[str]]:
    shares = {name: [each["cpu_ms_per_call_by_process"] for each in runs[OURS]] for name, runs in results.items()}
    processes = list(next(iter(shares.values()))[0])
    yield [CPU.title, *(name.replace("_", " ").capitalize() for name in processes)]
    for workload, reports in shares.items():
        yield [f"`{workload}`", *(CPU._replace(key=process).show(reports) for process in processes)]


def _bars(target: Target, runs: Runs) -> Iterator[tuple[str, list[float], float]]:
    """What turnfleet is held against, its figure in each round, and the highest ratio that meets the target."""
    theirs = {name: target.figure.each(reports) for name, reports in runs.items() if reports}
    rounds = len(runs[OURS])
    if target.sdk and "sdk" in theirs:
        yield "`sdk`", theirs["sdk"], target.sdk
    if target.durable and (measured := [name for name in DURABLE if name in theirs]):
        best = min(measured, key=lambda name: statistics.median(theirs[name]))
        yield f"`{best}`, the best of {len(measured)}", theirs[best], target.durable
    if target.ideal:
        yield "the ideal", [runs[OURS][0]["conversation_s_ideal"]] * rounds, target.ideal
    if target.outright:
        yield f"{target.outright:,g} {target.figure.title.rpartition(' ')[2]}", [target.outright] * rounds, 1
