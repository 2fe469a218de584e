"""`pause` and `resume`: hold conversations without losing anything."""

from typing import Any

import click

from turnfleet.cli.changing import Change, change_options
from turnfleet.cli.selecting import selection_options


@click.command()
@selection_options()
@change_options()
def pause(**flags: Any) -> None:
    """Hold conversations before their next step or write.

    By tenant, agent, label or --all, it makes a rule that holds new conversations too, until `resume` lifts it.
    """
    Change("pause", "Paused", harm="none").make(lambda admin, chosen, dry: admin.pause(chosen, dry_run=dry), **flags)


@click.command()
@selection_options()
@change_options()
def resume(**flags: Any) -> None:
    """Let paused conversations go on.

    To lift a rule, give its conditions again. `status` lists the rules.
    """
    Change("resume", "Resumed", harm="none").make(lambda admin, chosen, dry: admin.resume(chosen, dry_run=dry), **flags)
