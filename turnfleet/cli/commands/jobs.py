"""`jobs`: the role that sends an app's scheduled turns and delivers its webhooks."""

from typing import Any

import click

from turnfleet.cli.options import RoleOptions, role_options, variable


@click.command()
@click.option(
    "--jobs-redis-url",
    envvar=variable("jobs_redis_url"),
    show_envvar=True,
    metavar="URL",
    help="Where arq keeps its queue. Default: the fleet's Redis, which must then not be a Cluster.",
)
@role_options()
def jobs(target: str, jobs_redis_url: str | None, **flags: Any) -> None:
    """Run the app's schedules and deliver its webhooks.

    It needs pip install 'turnfleet[jobs]'. --concurrency counts the deliveries to each webhook.
    SIGTERM or Ctrl-C drains it. A second Ctrl-C stops it at once.
    """
    from turnfleet.cli import process
    from turnfleet.jobs.role import require_arq

    require_arq()
    options = RoleOptions.of(flags)
    app = process.start(target, options)
    process.run(process.serve_roles(options, app.jobs(options.settings, options.concurrency, jobs_redis_url)))
