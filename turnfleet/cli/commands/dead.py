"""`dead`: the work that was given up."""

from typing import Any

import click

from turnfleet.cli.changing import Change, change_options
from turnfleet.cli.figures import moment
from turnfleet.cli.paging import listing_options, print_pages
from turnfleet.cli.selecting import selection_options
from turnfleet_broker.client.admin import Admin, DeadLetter

_HEADER = ["ID", "WHEN", "FROM", "TENANT", "CONVERSATION", "RETRYABLE", "REASON"]


@click.group()
def dead() -> None:
    """List and retry dead letters: the work that was given up."""


@dead.command("list")
@listing_options()
def list_(**flags: Any) -> None:
    """List dead letters, newest first."""
    print_pages(Admin.dead_letters, _HEADER, _row, **flags)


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
