"""`list`: conversations, from the indexes."""

from typing import Any

import click

from turnfleet.cli.figures import moment
from turnfleet.cli.paging import listing_options, print_pages
from turnfleet_broker.client.admin import Admin, Conversation

_HEADER = ["TENANT", "CONVERSATION", "AGENT", "STATE", "UPDATED", "NOTES"]


@click.command("list")
@listing_options()
def list_(**flags: Any) -> None:
    """List conversations, newest first."""
    print_pages(Admin.conversations, _HEADER, _row, **flags)


def _row(each: Conversation) -> list[str]:
    notes = [f"{each.queued_turns:,} queued"] * bool(each.queued_turns)
    if each.last_status not in (None, "completed") and not each.turn:
        notes.append(f"{each.last_status}: {each.last_reason}")
    notes += (f"{name}={value}" for name, values in each.labels.items() for value in values)
    return [each.tenant, each.id, each.agent, each.state, moment(each.updated), " · ".join(notes)]
