"""Run a real fleet under load and a seeded mix of faults, and check its promises from outside."""

import argparse
import asyncio
import secrets
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos import checks, faults, plan, report, sabotage
from tests.chaos.run import run

FULL = {"turns": 2000, "faults": 3 * faults.KINDS}
SHORT = {"turns": 300, "faults": faults.KINDS}


def parse_options():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="random by default")
    parser.add_argument("--turns", type=int, help=f"{FULL['turns']} by default")
    parser.add_argument("--faults", type=int, help=f"{FULL['faults']} by default; there are {faults.KINDS} kinds")
    parser.add_argument("--short", action="store_true", help=f"{SHORT['turns']} turns, and each kind of fault once")
    parser.add_argument("--sabotage", choices=sabotage.KINDS, help="take this safeguard out; the run should then fail")
    parser.set_defaults(**SHORT if parser.parse_args().short else FULL)
    options = parser.parse_args()
    if min(options.turns, options.faults) < 1:
        parser.error("--turns and --faults must be at least 1")
    return options


def main():
    options, began = parse_options(), time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="turnfleet-chaos-"))
    print(f"seed {options.seed}, sabotage: {options.sabotage or 'none'}, logs in {folder}", flush=True)
    strikes = plan.make(options.seed, options.turns, options.faults, faults.TRACKS)
    evidence = asyncio.run(run(strikes, folder, options.sabotage))
    violations = checks.violations(evidence)
    print(*report.summary(evidence), *report.complaints(violations), sep="\n")
    seconds = time.monotonic() - began
    if violations:
        report.keep(folder, evidence, violations)
        sys.exit(f"FAILED after {seconds:.0f} s; the logs, the ledger and the evidence are kept in {folder}")
    shutil.rmtree(folder)
    print(f"passed all {len(checks.CHECKS)} checks in {seconds:.0f} s")


if __name__ == "__main__":
    main()
