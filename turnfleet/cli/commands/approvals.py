"""`approvals`, `approve` and `deny`: the calls that wait for a person."""

import asyncio
import json
import shlex
from typing import Any

import click
from msgspec import structs

from turnfleet.cli.approving import all_waiting, input_lines, login_name
from turnfleet.cli.connecting import connect
from turnfleet.cli.figures import moment
from turnfleet.cli.options import caller_options
from turnfleet.cli.terminal import note, one_line, spelled_out
from turnfleet_broker.client.approvals import Approval


def _somebody(ctx: click.Context, param: click.Parameter, name: str) -> str:
    if not name.strip():
        raise click.BadParameter("it must name somebody")
    return name


_by = click.option(
    "--by", default=login_name, callback=_somebody, metavar="NAME", help="Who answers; by default your login name."
)


@click.command()
@click.option("-c", "--conversation", metavar="ID", help="Only those of this conversation.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each, one per line.")
@caller_options()
def approvals(conversation: str | None, as_json: bool, **where: Any) -> None:
    """List the calls that wait for approval, oldest first."""

    async def run() -> int:
        count = 0
        async with connect(**where) as client:
            async for approval in all_waiting(client):
                if conversation in (None, approval.conversation):
                    click.echo(_as_json(approval) if as_json else _as_text(approval))
                    count += 1
        return count

    count = asyncio.run(run())
    if not as_json:
        how = f"{count:,} waiting. Answer with `turnfleet approve CONVERSATION CALL`, or `deny`."
        note(how if count else "Nothing waits for approval.")


@click.command()
@click.argument("conversation")
@click.argument("call")
@_by
@caller_options()
def approve(conversation: str, call: str, by: str, **where: Any) -> None:
    """Let a waiting call run, with the input that was shown."""

    async def run() -> None:
        async with connect(**where) as client:
            await client.approve(conversation, call, by=by)

    asyncio.run(run())
    click.echo("Approved.")


@click.command()
@click.argument("conversation")
@click.argument("call")
@click.option("--reason", default="", metavar="TEXT", help="The model is told this.")
@_by
@caller_options()
def deny(conversation: str, call: str, reason: str, by: str, **where: Any) -> None:
    """Refuse a waiting call. Its turn goes on without it."""

    async def run() -> None:
        async with connect(**where) as client:
            await client.deny(conversation, call, reason, by=by)

    asyncio.run(run())
    click.echo("Denied.")


def _as_text(approval: Approval) -> str:
    """The first line holds the arguments of `approve` and `deny`."""
    ids = spelled_out(shlex.join([approval.conversation, approval.call_id]))
    lines = [
        f"{click.style(ids, bold=True)}  (since {moment(approval.requested_at)})",
        f"  {one_line(f'{approval.name}: {approval.reason}')}",
        *(f"    {line}" for line in input_lines(approval.input)),
    ]
    return "\n".join(lines) + "\n"


def _as_json(approval: Approval) -> str:
    return json.dumps({name: value for name, value in structs.asdict(approval).items() if name != "cursor"})
