"""One run of a batch, from reading its files to summing it up."""

import sys
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import TextIO

import click
from msgspec import Struct

from turnfleet.cli.batch.budget import Budget
from turnfleet.cli.batch.entries import Defaults, fingerprint, read_entries
from turnfleet.cli.batch.ledger import Ledger
from turnfleet.cli.batch.results import Results
from turnfleet.cli.batch.sending import Sender
from turnfleet.cli.figures import counted, dollars
from turnfleet.cli.terminal import note
from turnfleet_broker.client.client import Client
from turnfleet_broker.errors import InvalidRequest


class Options(Struct, frozen=True):
    max_cost: float | None
    concurrency: int
    retry_failed: bool
    dry_run: bool


class Summary(Struct, frozen=True):
    batch: str
    dry_run: bool
    statuses: dict[str, int]
    """How many of the file's entries have each status, or are `flying` or `unsent`."""
    cost_usd: float | None
    """Of all runs."""
    stopped: str = ""
    """Why entries were left unsent."""

    def __str__(self) -> str:
        words = {"flying": "in flight", "unsent": "to send" if self.dry_run else "not sent"}
        parts = ", ".join(f"{count:,} {words.get(status, status)}" for status, count in self.statuses.items())
        lines, stopped = counted(sum(self.statuses.values()), "line"), f" Stopped: {self.stopped}." * bool(self.stopped)
        return f"{lines}: {parts or 'nothing to do'}. Spent: {dollars(self.cost_usd)}.{stopped}"


async def run_batch(client: Client, source: TextIO, out: Path, defaults: Defaults, options: Options) -> Summary:
    fleet = await client.admin.status()
    results, budget = Results(out), Budget(options.max_cost)
    with Ledger.beside(out) as ledger:
        _read(source, ledger, defaults, fleet.agents)
        earlier = None
        for ended in results.earlier():
            ledger.land(ended)
            budget.pay(ended)
            earlier = ended.batch
        batch = ledger.batch_id(earlier, fingerprint([fleet.namespace, client.tenant, defaults], 3))
        sender = Sender(client, ledger, budget, batch, defaults)
        await sender.recall()
        ledger.take_stock()
        _remark_on_edits(*ledger.edited())
        before = ledger.statuses(options.retry_failed)
        if options.dry_run:
            return Summary(batch, True, before, budget.total_usd)

        note(f"Batch {batch}. If it is interrupted, the same command goes on with it.")
        with (
            results.appending() as file,
            closing(ledger.unsent(options.retry_failed)) as unsent,
            click.progressbar(
                range(before.get("unsent", 0) + len(ledger.flying())),
                show_pos=True,
                item_show_func=lambda _: dollars(budget.total_usd),
                fill_char="━",
                empty_char="·",
                bar_template="%(bar)s %(info)s",
                file=sys.stderr,
                hidden=not sys.stderr.isatty(),
            ) as bar,
        ):
            all_sent = await sender.run(unsent, options.concurrency, file, lambda: bar.update(1))
        ledger.take_stock()
        return Summary(batch, False, ledger.statuses(), budget.total_usd, "" if all_sent else budget.why_not())


def _read(source: TextIO, ledger: Ledger, defaults: Defaults, agents: Collection[str]) -> None:
    try:
        ledger.add_entries(read_entries(source, defaults, agents))
    except InvalidRequest as error:
        raise InvalidRequest(f"{source.name}, {error}. Nothing was sent.") from None


def _remark_on_edits(count: int, first: int | None) -> None:
    if count:
        lines = f"line {first}" + f" and {count - 1:,} more" * (count > 1)
        note(f"Edited since its id was sent, and not sent again: {lines}. To send an edited entry, give it a new id.")
