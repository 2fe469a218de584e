"""`status`: the fleet at a glance."""

import asyncio
from collections.abc import Iterator
from typing import Any

import click

from turnfleet.cli.columns import table
from turnfleet.cli.connecting import administer
from turnfleet.cli.figures import counted, duration
from turnfleet.cli.selecting import as_flags, fleet_options
from turnfleet.cli.terminal import json_line, one_line, spelled_out
from turnfleet_broker.client.admin import Backlog, FleetStatus, RateLimit, Worker

_HOLDS = {"credentials": "the API refuses the key or the account", "rate_limit": "the API has asked for a pause"}


@click.command()
@fleet_options()
def status(as_json: bool, **where: Any) -> None:
    """Show the workers, the backlog, the limits and what is held."""

    async def run() -> FleetStatus:
        async with administer(**where) as admin:
            return await admin.status()

    fleet = asyncio.run(run())
    click.echo(json_line(fleet) if as_json else "\n\n".join(_sections(fleet)))


def _sections(fleet: FleetStatus) -> Iterator[str]:
    states = ", ".join(f"{count:,} {state}" for state, count in fleet.states.items() if count)
    oldest = f"; the oldest wait is {duration(fleet.oldest_wait_seconds)}" * bool(fleet.oldest_wait_seconds)
    yield "\n".join(
        [
            f"Namespace      {click.style(fleet.namespace, bold=True)}, {counted(fleet.partitions, 'partition')}",
            f"Agents         {one_line(', '.join(fleet.agents)) or 'none'}",
            f"Conversations  {states or 'none'}",
            f"Queued turns   {fleet.queued_turns:,}{oldest}",
        ]
    )
    if fleet.workers:
        rows = [_worker(each, fleet.now) for each in fleet.workers]
        yield table(["WORKER", "ROLE", "HOST", "VERSION", "BUSY", "STATE", "POOLS"], rows)
    if fleet.backlog:
        yield table(["QUEUE", "WAITING", "RUNNING", "OLDEST WAIT"], [*map(_backlog, fleet.backlog)])
    if fleet.rate_limits:
        yield table(["MODEL", "LIMIT ON", "LEFT", "OF", "SOURCE"], [*map(_rate_limit, fleet.rate_limits)])
    if warnings := [click.style(f"! {spelled_out(each)}", fg="yellow") for each in _warnings(fleet)]:
        yield "\n".join(warnings)


def _worker(worker: Worker, now: float) -> list[str]:
    state = "draining" if worker.draining else "running"
    state = state if worker.alive else f"silent for {duration(now - worker.last_seen)}"
    busy = f"{worker.busy:,}/{worker.slots:,}"
    return [worker.name, worker.role, worker.host, worker.version, busy, state, ", ".join(worker.pools)]


def _backlog(queue: Backlog) -> list[object]:
    return [queue.stream, queue.waiting, queue.running, duration(queue.oldest_wait_seconds) if queue.waiting else "-"]


def _rate_limit(limit: RateLimit) -> list[object]:
    per = f"{limit.limit:,} in {limit.period_seconds:g} s"
    return [limit.model, limit.kind.replace("_", " "), limit.remaining, per, limit.source]


def _warnings(fleet: FleetStatus) -> Iterator[str]:
    alive = [worker for worker in fleet.workers if worker.alive]
    if not any(worker.role == "coordinator" for worker in alive):
        yield "No coordinator is running."
    owed = sum(queue.waiting + queue.running for queue in fleet.backlog if queue.stream == "outbox:webhooks")
    if owed and not any(worker.role == "jobs" for worker in alive):
        yield f"`turnfleet jobs` is not running, and has {counted(owed, 'webhook')} to deliver."
    if len(versions := sorted({worker.version for worker in alive})) > 1:
        yield f"The workers' versions differ: {', '.join(versions)}."
    for hold in fleet.holds:
        until = f" for {duration(hold.until - fleet.now)}" if hold.until else ""
        yield f"{hold.model} is held{until}: {_HOLDS[hold.cause]}."
    for gate, count in fleet.gates.items():
        yield f"Waiting for {gate}: {counted(count, 'conversation')}."
    for flags in dict.fromkeys(map(as_flags, fleet.pauses)):  # a tenant may have the same rule as the operator
        yield f"A pause is in force. To lift it: turnfleet resume {flags}"
    if fleet.dead_letters:
        dropped = f" Older ones that were dropped to make room: {fleet.dropped_letters:,}." * bool(
            fleet.dropped_letters
        )
        yield f"{counted(fleet.dead_letters, 'dead letter')}: see `turnfleet dead list`.{dropped}"
