"""What a person is shown of a call that waits for approval, and in whose name they answer."""

import getpass
import json
import os
import shlex
from collections.abc import AsyncIterator
from typing import Any

import click
from click.core import ParameterSource

from turnfleet.cli.terminal import spelled_out
from turnfleet_broker.client.approvals import Approval
from turnfleet_broker.client.client import Client
from turnfleet_broker.client.turn import Turn
from turnfleet_broker.events import ApprovalRequestedEvent


def input_lines(input: dict[str, Any]) -> list[str]:
    """All of it, a field a line: an approval covers exactly this, so nothing may be cut off or invisible."""
    return [spelled_out(json.dumps({name: value}, ensure_ascii=False)[1:-1]) for name, value in input.items()]


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run as a user that has no name
        return f"uid {os.getuid()}"


async def all_waiting(client: Client) -> AsyncIterator[Approval]:
    after = ""
    while page := await client.approvals(after=after):
        for approval in page:
            yield approval
        after = page[-1].cursor


def command_to(verb: str, conversation: str, call_id: str) -> str:
    """Ready to paste, with the flags by which the running command has found the conversation."""
    ctx, words = click.get_current_context(), ["turnfleet", verb]
    for name in ("tenant", "namespace", "redis_url"):
        if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            value = ctx.params[name]
            may_hold_password = name == "redis_url" and any(mark in value for mark in "@?")
            words += f"--{name.replace('_', '-')}", "URL" if may_hold_password else value
    words += ["--"] * conversation.startswith("-")
    return spelled_out(shlex.join([*words, conversation, call_id]))


async def say_how_to_answer(turn: Turn, request: ApprovalRequestedEvent) -> None:
    click.echo("    It waits for one of these, from another terminal:", err=True)
    for verb in ("approve", "deny"):
        click.echo(f"      {command_to(verb, turn.conversation, request.call_id)}", err=True)
