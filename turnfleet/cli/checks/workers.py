"""Whether somebody does the work."""

from collections.abc import Iterable, Iterator

from turnfleet.cli.checks.finding import Finding
from turnfleet.cli.figures import counted
from turnfleet_broker.client.admin import Checkup


def coordinators(checkup: Checkup) -> int:
    return sum(worker.alive and not worker.draining and worker.role == "coordinator" for worker in checkup.workers)


def check_workers(checkup: Checkup, apps_pools: Iterable[str]) -> Iterator[Finding]:
    if not checkup.servers:
        return
    if checkup.problem:
        yield Finding("namespace", "failure", checkup.problem, "No process can start until that is corrected.")
        return
    if not checkup.exists:
        advice = "The first worker makes it. If one has run, correct TURNFLEET_NAMESPACE."
        yield Finding("namespace", "warning", f"there is no namespace {checkup.namespace!r}", advice)
        return
    yield Finding("namespace", "ok", f"{checkup.namespace}, {counted(checkup.partitions, 'partition')}")
    if count := coordinators(checkup):
        yield Finding("coordinators", "ok", f"{count:,} running")
    else:
        yield Finding("coordinators", "failure", "none is running", "Run `turnfleet worker MODULE:app`.")

    served = {pool for worker in checkup.workers if worker.alive for pool in worker.pools}
    unserved = {pool: 0 for pool in apps_pools if pool not in served} | checkup.unserved_pools
    for pool, waiting in unserved.items():
        found = f"pool {pool!r} has no worker" + f", and {counted(waiting, 'call')} waiting" * bool(waiting)
        yield Finding("pools", "failure", found, f"Run `turnfleet tools MODULE:app --pool {pool}`.")
    if not unserved:
        yield Finding("pools", "ok", f"each has a worker: {', '.join(sorted(served))}" if served else "there are none")
