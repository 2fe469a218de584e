"""`list`: conversations, from the indexes."""

import asyncio
from typing import Any

import click

from turnfleet.cli.connecting import administer
from turnfleet.cli.figures import moment
from turnfleet.cli.paging import page_options, print_pages
from turnfleet.cli.selecting import fleet_options, selection_options
from turnfleet_broker.client.admin import Conversation, Selection

_HEADER = ["TENANT", "CONVERSATION", "AGENT", "STATE", "UPDATED", "NOTES"]


@click.command("list")
@selection_options(ids=False)
@page_options()
@fleet_options()
def list_(selection: Selection, redis_url: str | None, namespace: str | None, **paging: Any) -> None:
    """List conversations, newest first."""

    async def run() -> None:
        async with administer(redis_url, namespace) as admin:

            async def fetch(after: str | None, limit: int) -> tuple[list[Conversation], str | None]:
                page = await admin.conversations(selection, after=after, limit=limit)
                return page.conversations, page.cursor

            await print_pages(fetch, _HEADER, _row, **paging)

    asyncio.run(run())


def _row(each: Conversation) -> list[str]:
    notes = [f"{each.queued_turns:,} queued"] * bool(each.queued_turns)
    if each.last_status not in (None, "completed") and not each.turn:
        notes.append(f"{each.last_status}: {each.last_reason}")
    notes += (f"{name}={value}" for name, values in each.labels.items() for value in values)
    return [each.tenant, each.id, each.agent, each.state, moment(each.updated), " · ".join(notes)]
