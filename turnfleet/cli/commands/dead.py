"""`dead`: the work that was given up."""

import asyncio
from typing import Any

import click

from turnfleet.cli.changing import Change, change_options
from turnfleet.cli.connecting import administer
from turnfleet.cli.figures import moment
from turnfleet.cli.paging import page_options, print_pages
from turnfleet.cli.selecting import fleet_options, selection_options
from turnfleet_broker.client.admin import DeadLetter, Selection

_HEADER = ["ID", "WHEN", "FROM", "TENANT", "CONVERSATION", "RETRYABLE", "REASON"]


@click.group()
def dead() -> None:
    """List and retry dead letters: the work that was given up."""


@dead.command("list")
@selection_options(ids=False)
@page_options()
@fleet_options()
def list_(selection: Selection, redis_url: str | None, namespace: str | None, **paging: Any) -> None:
    """List dead letters, newest first."""

    async def run() -> None:
        async with administer(redis_url, namespace) as admin:

            async def fetch(after: str | None, limit: int) -> tuple[list[DeadLetter], str | None]:
                page = await admin.dead_letters(selection, after=after, limit=limit)
                return page.letters, page.cursor

            await print_pages(fetch, _HEADER, _row, **paging)

    asyncio.run(run())


@dead.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@selection_options(ids=False)
@change_options()
def retry(ids: tuple[str, ...], **flags: Any) -> None:
    """Put dead letters back where they came from."""
    Change("retry", "Retried", "dead letter").make(
        lambda admin, chosen, dry: admin.retry_dead(chosen, ids=ids or None, dry_run=dry), named=bool(ids), **flags
    )


def _row(letter: DeadLetter) -> list[str]:
    whose = [letter.tenant or "-", letter.conversation or "-"]
    return [letter.id, moment(letter.at), letter.stream, *whose, "yes" if letter.retryable else "no", letter.reason]
