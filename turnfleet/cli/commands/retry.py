"""`retry`: another go for turns that failed."""

from typing import Any

import click

from turnfleet.cli.changing import Change, change_options
from turnfleet.cli.selecting import selection_options


@click.command()
@selection_options()
@change_options()
def retry(**flags: Any) -> None:
    """Go on with conversations whose last turn failed."""
    Change("retry", "Retried").make(lambda admin, chosen, dry: admin.retry(chosen, dry_run=dry), **flags)
