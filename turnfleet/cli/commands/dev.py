"""`dev`: a supervisor that keeps Redis and watches the files, and a child, replaced on each change, with the roles."""

import asyncio
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, suppress
from importlib.util import cache_from_source
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from turnfleet.cli import children, discovery, process
from turnfleet.cli.commands.gateway import PORT, make_gateway
from turnfleet.cli.loading import parse_target
from turnfleet.cli.options import RoleOptions, gateway_options, role_options
from turnfleet.cli.terminal import one_line, report
from turnfleet_broker.embedded import LOOPBACK, embedded
from turnfleet_broker.errors import ConfigError, TurnfleetError

if TYPE_CHECKING:
    from turnfleet.app import App
    from turnfleet.gateway import Gateway
    from turnfleet_broker.runtime.serve import Service

_DRAIN_SECONDS = 1
_MISCONFIGURED = 78
"""The child's exit status after an error that it has reported in one line."""


@click.command()
@click.option("--scripted", is_flag=True, help="Use a model that only echoes, and needs no API key.")
@gateway_options(f"By default {PORT}, or a free one if that is taken.")
@role_options(log_level="warning")
def dev(
    target: str, scripted: bool, http_port: int | None, http_host: str, allow_origins: list[str], **flags: Any
) -> None:
    """Run all roles, the gateway too, and reload them when a Python file changes.

    Unless a Redis is named, it starts one. `send`, `chat` and the other commands find it from this folder and below.
    """
    settings, project = RoleOptions.of(flags).settings, Path.cwd()
    drain_seconds = _DRAIN_SECONDS if settings.drain_seconds is None else settings.drain_seconds
    sources = parse_target(target).folder
    folder = discovery.prepare(project)
    children.treat_termination_as_ctrl_c()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        url, description = settings.redis_url, "the one that you named"
        if not flags["redis_url"]:
            url, description = stack.enter_context(embedded(folder / "redis"))
        stack.enter_context(discovery.advertise(folder, discovery.Address(url, settings.namespace)))
        click.echo(f"Redis: {description}")

        env = os.environ | children.as_variables(**flags | {"redis_url": url, "drain_seconds": drain_seconds})
        port = http_port or _free_port(PORT if http_port is None else 0)  # chosen here, so that it outlasts a reload
        env |= children.as_variables(http_port=port, http_host=http_host, allow_origins=",".join(allow_origins))
        arguments = ["dev-roles", target]
        if scripted:
            click.echo(
                'Model: scripted, not Claude. It echoes; a message such as /TOOL {"name": "value"} calls a tool.'
            )
            env = children.without_proxy_for_loopback(env)
            arguments.append("--scripted")
        _supervise(arguments, env, drain_seconds, _edits({project, sources}))


def _free_port(preferred: int) -> int:
    try:
        listener = socket.create_server((LOOPBACK, preferred))
    except OSError:
        listener = socket.create_server((LOOPBACK, 0))
    with listener:
        return int(listener.getsockname()[1])


def _supervise(arguments: list[str], env: dict[str, str], drain_seconds: float, edits: Iterator[set[Path]]) -> None:
    edited, first = next(edits), True  # the watch has now begun, so no edit is missed
    while True:
        for file in edited:  # Python trusts its cache if the size and the second are the same
            with suppress(OSError):
                os.unlink(cache_from_source(str(file)))
        with children.child(*arguments, env=env, drain_seconds=drain_seconds) as roles:
            if edited := _until_edit_or_exit(edits, roles):
                _say_reloading(edited)
        if not edited:
            if first and roles.returncode == _MISCONFIGURED:
                raise SystemExit(1)
            click.echo("The app has stopped. Save a file to start it again.")
            _say_reloading(edited := next(filter(None, edits)))
        first = False


def _edits(folders: set[Path]) -> Iterator[set[Path]]:
    """The Python files that changed, or an empty set ten times a second."""
    import watchfiles

    batches = watchfiles.watch(
        *folders,
        watch_filter=watchfiles.PythonFilter(),
        debounce=400,
        rust_timeout=100,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    try:
        for batch in batches:
            yield {Path(path) for _, path in batch}
    except OSError as error:
        raise ConfigError(f"cannot watch for changes ({error}); try WATCHFILES_FORCE_POLLING=1") from None


def _until_edit_or_exit(edits: Iterator[set[Path]], roles: subprocess.Popen[bytes]) -> set[Path]:
    return next(edited for edited in edits if edited or roles.poll() is not None)


def _say_reloading(edited: set[Path]) -> None:
    click.echo(f"Reloading: {one_line(', '.join(sorted(map(os.path.relpath, edited))), 100)}")


@click.command(hidden=True)
@click.option("--scripted", is_flag=True)
@gateway_options("")
@role_options()
def dev_roles(
    target: str, scripted: bool, http_port: int, http_host: str, allow_origins: list[str], **flags: Any
) -> None:
    """The child of `dev`."""
    options = RoleOptions.of(flags)
    try:
        app = process.start(target, options)
        gateway = make_gateway(app, options.settings, http_host, http_port, allow_origins)
        process.run(_serve_all(app, options, scripted, gateway))
    except TurnfleetError as error:
        report(error)
        raise SystemExit(_MISCONFIGURED) from None


async def _serve_all(app: "App", options: RoleOptions, scripted: bool, gateway: "Gateway") -> None:
    async with AsyncExitStack() as stack:
        url = key = None
        if scripted:
            from turnfleet.cli.echo import echo_api

            url, key = (await stack.enter_async_context(echo_api(app))).url, "scripted"
        try:
            coordinator = app.coordinator(options.settings, options.concurrency, url, key)
        except ConfigError as error:
            raise ConfigError(f"{error} (or try the app without a model: add --scripted)") from None
        tool_worker = app.tool_worker(options.settings, None, options.concurrency)
        started = coordinator.started, tool_worker.started, gateway.started
        stack.callback(asyncio.create_task(_say_ready(app, gateway.url, *started)).cancel)
        await process.serve_roles(options, coordinator, tool_worker, gateway, *_jobs(app, options))


def _jobs(app: "App", options: RoleOptions) -> "list[Service]":
    """The rest of an app is worth running without them."""
    from turnfleet.jobs.role import require_arq

    try:
        if app.webhooks:
            require_arq()
        return [app.jobs(options.settings)] if app.schedules or app.webhooks else []
    except ConfigError as error:
        click.echo(f"Schedules and webhooks are off: {error}")
        return []


async def _say_ready(app: "App", url: str, *started: asyncio.Event) -> None:
    for each in started:
        await each.wait()
    click.echo(f"HTTP: {url}")
    click.echo(f"Ready: {', '.join(app.agents)}. In another terminal: turnfleet chat {next(iter(app.agents))}")
