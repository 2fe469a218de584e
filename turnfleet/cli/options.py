"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click
import msgspec

from turnfleet_broker.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])

_SETTINGS = {
    "redis_url": ("URL", "Where Redis is. Prefer the variable if it holds a password."),
    "namespace": ("NAME", "The prefix of every key; one app each."),
    "lease_seconds": ("SECONDS", "How long a silent process keeps its work."),
    "drain_seconds": ("SECONDS", "How long running work may go on after SIGTERM."),
    "partitions": ("N", "Fixed when the namespace is made."),
    "min_replicas": ("N", "Replicas that must confirm a write. Fixed when the namespace is made."),
}


def variable(name: str) -> str:
    return f"TURNFLEET_{name.upper()}"


def _option(name: str, flag: str = "", **details: Any) -> Callable[[F], F]:
    return click.option(flag or f"--{name.replace('_', '-')}", name, envvar=variable(name), show_envvar=True, **details)


def setting_option(name: str) -> Callable[[F], F]:
    """Taken as text: `Settings` converts and checks it."""
    metavar, explanation = _SETTINGS[name]
    return _option(name, metavar=metavar, help=explanation)


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def add(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def role_options(log_level: str = "info") -> Callable[[F], F]:
    """For commands that run roles. `RoleOptions.of` takes what they give."""
    return together(
        click.argument("target", metavar="MODULE:app"),
        _option("concurrency", type=click.IntRange(1), metavar="N", help="Turns, tool calls or requests at once."),
        _option(
            "metrics_port", type=click.IntRange(0, 65535), metavar="PORT", help="By default, a free one from 9464."
        ),
        _option("metrics_host", default="127.0.0.1", metavar="HOST", help="Where metrics and probes listen."),
        _option(
            "log_level",
            type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
            default=log_level,
            show_default=True,
        ),
        *map(setting_option, _SETTINGS),
    )


class RoleOptions(msgspec.Struct, frozen=True):
    concurrency: int | None
    metrics_port: int | None
    metrics_host: str
    log_level: str
    settings: Settings

    @classmethod
    def of(cls, flags: dict[str, Any]) -> "RoleOptions":
        own = {name: value for name, value in flags.items() if name not in _SETTINGS}
        return cls(**own, settings=Settings.load(**{name: flags[name] for name in _SETTINGS}))


def _origins(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [origin for each in given for origin in each.split(",") if origin]


def gateway_options(port_help: str) -> Callable[[F], F]:
    """The variables say HTTP, since Kubernetes sets TURNFLEET_PORT for a service of that name."""
    return together(
        _option("http_port", "--port", type=click.IntRange(0, 65535), metavar="PORT", help=port_help),
        _option(
            "http_host",
            "--host",
            default="127.0.0.1",
            metavar="HOST",
            help="Where HTTP listens. Beyond loopback, it needs TURNFLEET_API_KEYS.",
        ),
        _option(
            "allow_origins",
            "--allow-origin",
            multiple=True,
            callback=_origins,
            metavar="ORIGIN",
            help="A web origin that may use read tokens; repeat it for more.",
        ),
    )


def caller_options() -> Callable[[F], F]:
    """For commands that act as a client. `connect` takes what they give."""
    return together(
        _option("tenant", default="default", metavar="ID", help="Whose conversation it is."),
        setting_option("redis_url"),
        setting_option("namespace"),
    )


def _json_object(ctx: click.Context, param: click.Parameter, text: str | None) -> dict[str, Any] | None:
    try:
        return None if text is None else msgspec.json.decode(text, type=dict)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise click.BadParameter(f"it must be a JSON object ({error})") from None


def turn_options() -> Callable[[F], F]:
    """For commands that send turns."""
    return together(
        click.option(
            "-c", "--conversation", metavar="ID", help="The conversation to go on with; by default a new one."
        ),
        click.option("--context", metavar="JSON", callback=_json_object, help="For tools. The model never sees it."),
    )
