"""`delete`: erase conversations."""

from typing import Any

import click

from turnfleet.cli.changing import Change, change_options
from turnfleet.cli.selecting import selection_options


@click.command()
@selection_options()
@change_options()
def delete(**flags: Any) -> None:
    """Erase conversations, with all that belongs to them.

    It cannot be undone, so it always asks first. A whole tenant needs --all as well as --tenant.
    """
    change = Change("delete", "Deleted", harm="erases")
    change.make(lambda admin, chosen, dry: admin.delete(chosen, dry_run=dry), **flags)
