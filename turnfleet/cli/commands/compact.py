"""`compact`: replace a conversation's history by a summary."""

import asyncio
import sys
from typing import Any

import click

from turnfleet.cli.commands.send import EXIT_STATUS
from turnfleet.cli.connecting import connect
from turnfleet.cli.options import caller_options
from turnfleet.cli.view import TurnView
from turnfleet.cli.watching import watch
from turnfleet_broker.results import Result


@click.command()
@click.argument("conversation")
@click.option("--instructions", default="", metavar="TEXT", help="What the summary should keep, besides the usual.")
@caller_options()
def compact(conversation: str, instructions: str, **where: Any) -> None:
    """Replace what the model sees of a conversation by a summary.

    It waits for the turns before it. The transcript stays whole. Ctrl-C cancels it.
    """

    async def run() -> Result:
        async with connect(**where) as client:
            turn = await client.compact(conversation, instructions=instructions)
            return await watch(turn, TurnView(remarks_to_stderr=True).show)

    result = asyncio.run(run())
    if result.status == "completed":
        click.echo(f"{result.reason.capitalize()}.")
    sys.exit(EXIT_STATUS[result.status])
