"""The options with which an operator says which conversations are meant."""

import functools
import shlex
from collections.abc import Callable
from typing import Any, get_args

import click

from turnfleet.cli.options import F, setting_option, together, variable
from turnfleet.cli.terminal import spelled_out
from turnfleet_broker.client.admin import Admin
from turnfleet_broker.client.admin.selection import Selection, State

DEFAULT_TENANT = "default"

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")


def fleet_options() -> Callable[[F], F]:
    """`administer` takes the first two."""
    return together(json_option, setting_option("redis_url"), setting_option("namespace"))


def label_option(help: str) -> Callable[[F], F]:
    return click.option("-l", "--label", "labels", multiple=True, metavar="NAME=VALUE", callback=_labels, help=help)


def _labels(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for name, _, value in (pair.partition("=") for pair in pairs):
        if not name or not value:
            raise click.BadParameter("write it as NAME=VALUE")
        if labels.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given two values")
    return labels


def _not_blank(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    """A shell's variable that is not set must not widen the selection."""
    if text is not None and not text.strip():
        raise click.BadParameter("it is empty")
    return text


def selection_options(*, ids: bool = True) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The command gets them as one argument, `selection`."""

    def add(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def select(conversations: tuple[str, ...] = (), **flags: Any) -> None:
            conditions = {name: flags.pop(name) for name in ("tenant", "agent", "labels", "state", "reason")}
            if conversations:
                conditions |= {"conversations": conversations, "tenant": conditions["tenant"] or DEFAULT_TENANT}
            command(selection=Selection(**conditions), **flags)

        return together(
            *[click.argument("conversations", nargs=-1, metavar="[CONVERSATION]...")] * ids,
            click.option(
                "--tenant",
                metavar="ID",
                envvar=variable("tenant"),
                show_envvar=True,
                callback=_not_blank,
                help="Only this tenant's." + f" For ids, the default is `{DEFAULT_TENANT}`." * ids,
            ),
            click.option("--agent", metavar="NAME", callback=_not_blank, help="Only those sent to this agent."),
            label_option("Only those with this label; repeat it for more."),
            click.option("--state", type=click.Choice(get_args(State)), help="Only those in this state."),
            click.option(
                "--failed-with",
                "reason",
                metavar="TEXT",
                callback=_not_blank,
                help="Only those whose last turn failed, with this in its reason.",
            ),
        )(select)

    return add


async def check_ids(admin: Admin, selection: Selection) -> None:
    """Raises `NotFound`: a mistyped id must not pass for a success."""
    for conversation in selection.conversations or ():
        await admin.conversation(conversation, tenant=selection.tenant or DEFAULT_TENANT)


def as_flags(selection: Selection) -> str:
    """As it would be typed."""
    words = list(selection.conversations or ())
    named = {"tenant": selection.tenant, "agent": selection.agent, "state": selection.state}
    for flag, value in (*named.items(), ("failed-with", selection.reason)):
        words += [f"--{flag}", value] if value else []
    for name, value in selection.labels.items():
        words += "--label", f"{name}={value}"
    return spelled_out(shlex.join(words)) or "--all"
