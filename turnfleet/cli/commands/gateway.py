"""`gateway`: the HTTP API."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from turnfleet.cli import process
from turnfleet.cli.options import RoleOptions, gateway_options, role_options, variable

if TYPE_CHECKING:
    from turnfleet.app import App
    from turnfleet.gateway import Gateway
    from turnfleet_broker.settings import Settings

PORT = 8000


@click.command()
@gateway_options(f"By default {PORT}.")
@role_options()
def gateway(target: str, http_port: int | None, http_host: str, allow_origins: list[str], **flags: Any) -> None:
    """Serve the HTTP API, which /openapi.json describes.

    TURNFLEET_API_KEYS lists its keys, as KEY=TENANT,KEY=TENANT:approve+admin. SIGTERM or Ctrl-C drains it.
    """
    options = RoleOptions.of(flags)
    app, port = process.start(target, options), PORT if http_port is None else http_port
    role = make_gateway(app, options.settings, http_host, port, allow_origins, options.concurrency)
    _allow_many_connections()
    process.run(process.serve_roles(options, role))


def make_gateway(
    app: "App", settings: "Settings", host: str, port: int, origins: list[str], concurrency: int | None = None
) -> "Gateway":
    from turnfleet.gateway import Gateway

    keys = os.getenv(variable("api_keys"), "")  # no flag, which `ps` would show
    return Gateway(app, settings, host=host, port=port, api_keys=keys, origins=origins, concurrency=concurrency)


def _allow_many_connections() -> None:
    """A process often starts with room for 1,024 open files, though it may ask for more."""
    import resource  # which Windows lacks, where `--help` must still work

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
