"""`worker` and `tools`: one role each, as in production."""

from typing import Any

import click

from turnfleet.cli import process
from turnfleet.cli.options import RoleOptions, role_options


@click.command()
@role_options()
def worker(target: str, **flags: Any) -> None:
    """Run a coordinator, which takes turns and calls the model.

    SIGTERM or Ctrl-C drains it. A second Ctrl-C stops it at once.
    """
    options = RoleOptions.of(flags)
    app = process.start(target, options)
    process.run(process.serve_roles(options, app.coordinator(options.settings, options.concurrency)))


@click.command()
@click.option(
    "--pool", "pools", multiple=True, metavar="NAME", help="A pool to serve; repeat it for more. Default: all."
)
@role_options()
def tools(target: str, pools: tuple[str, ...], **flags: Any) -> None:
    """Run a tool worker, which runs the agents' tool calls.

    SIGTERM or Ctrl-C drains it. A second Ctrl-C stops it at once.
    """
    options = RoleOptions.of(flags)
    app = process.start(target, options)
    process.run(process.serve_roles(options, app.tool_worker(options.settings, pools or None, options.concurrency)))
