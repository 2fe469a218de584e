"""`cancel`: stop a conversation's turns."""

import asyncio
from typing import Any

import click

from turnfleet.cli.connecting import connect
from turnfleet.cli.options import caller_options
from turnfleet_broker.client.turn import CANCELLED


@click.command()
@click.argument("conversation")
@click.option("--reason", default=CANCELLED, help="Recorded in the result of each cancelled turn.")
@caller_options()
def cancel(conversation: str, reason: str, **where: Any) -> None:
    """Stop a conversation's running turn, and withdraw its queued ones."""

    async def run() -> int:
        async with connect(**where) as client:
            return await client.cancel(conversation, reason)

    count = asyncio.run(run())
    click.echo(f"Cancelled {count} turn{'s' * (count > 1)}." if count else "There was no turn to cancel.")
