"""Measure the time from `kill -9` of a worker until another resumes its work, at default settings."""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time

from benchmarks.report import table
from tests.crashes.app import app
from tests.crashes.stage import Model, Stage
from tests.support.fleet import until
from tests.support.processes import Processes
from tests.support.servers import Server
from turnfleet import Settings
from turnfleet.testing import Fleet

ROLES = ("coordinator", "tool worker")
PROMISED_LEASES = 1.5


async def trial(server: Server, role: str, lease: float, phase: float) -> float:
    """In leases. The kill comes `phase` of a heartbeat after the survivor has started."""
    coordinators = role == "coordinator"
    counts = {"coordinators": int(not coordinators), "tool_workers": 0}
    async with Fleet(app, Model(), redis_url=server.url, lease_seconds=lease, **counts) as fleet:
        with (
            tempfile.TemporaryDirectory() as folder,
            Processes("tests.crashes.app:app", fleet.settings, fleet.api.url) as processes,
        ):
            stage = Stage(fleet, processes, server.client, folder)
            start = processes.coordinator if coordinators else processes.tool_worker

            def runs() -> int:
                return stage.model.asked.total() if coordinators else len(stage.ledger.began("r"))

            victim = await start()
            stage.ledger.hold("r")
            await stage.send("wait:x" if coordinators else "read:r")
            await until(runs)
            await start()
            await asyncio.sleep(phase * fleet.settings.heartbeat_seconds)

            killed_at = time.monotonic()
            victim.kill()
            await until(lambda: runs() == 2, timeout=10 * lease)
            return (time.monotonic() - killed_at) / lease


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.takeover", description=__doc__)
    parser.add_argument("--trials", type=int, default=10, help="kills of each role, spread over a heartbeat (10)")
    parser.add_argument("--lease", type=float, default=Settings().lease_seconds, help="seconds (%(default)g)")
    args = parser.parse_args()
    if args.trials < 1:
        parser.error("--trials must be at least 1")
    return args


async def main(args: argparse.Namespace) -> bool:
    leases: dict[str, list[float]] = {role: [] for role in ROLES}
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        for number in range(args.trials):
            print(f"trial {number + 1} of {args.trials}", file=sys.stderr)
            trials = (trial(server, role, args.lease, number / args.trials) for role in ROLES)
            for role, taken in zip(ROLES, await asyncio.gather(*trials), strict=True):
                leases[role].append(taken)

    print(f"From kill -9 to resumption, in leases of {args.lease:g} s; {args.trials} kills, {os.cpu_count()} cores.\n")
    rows = ([role, *(f"{pick(each):.2f}" for pick in (min, statistics.median, max))] for role, each in leases.items())
    print(table([["Killed", "Least", "Median", "Most"], *rows]))
    kept = max(map(max, leases.values())) <= PROMISED_LEASES
    print(f"\n{'PASSED: all' if kept else 'FAILED: not all'} within {PROMISED_LEASES} leases.")
    return kept


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main(parse_arguments())) else 1)
