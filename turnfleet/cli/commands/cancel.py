"""`cancel`: stop conversations' turns."""

from typing import Any

import click

from turnfleet.cli.changing import Change, change_options
from turnfleet.cli.selecting import selection_options
from turnfleet_broker.client.admin.admin import CANCELLED


@click.command()
@selection_options()
@click.option("--because", default=CANCELLED, metavar="TEXT", help="Recorded in the result of each cancelled turn.")
@change_options()
def cancel(because: str, **flags: Any) -> None:
    """Stop conversations' running turns, and withdraw their queued ones."""
    change = Change("cancel", "Cancelled the turns of")
    change.make(lambda admin, chosen, dry: admin.cancel(chosen, because, dry_run=dry), **flags)
