"""Printing what comes in pages."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import click
from msgspec import Struct, structs

from turnfleet.cli.columns import table
from turnfleet.cli.connecting import administer
from turnfleet.cli.options import F, together
from turnfleet.cli.selecting import fleet_options, selection_options
from turnfleet.cli.terminal import json_line, note
from turnfleet_broker.client.admin import Selection

_LARGEST_PAGE = 1000


def listing_options() -> Callable[[F], F]:
    """`print_pages` takes what they give."""
    return together(
        selection_options(ids=False),
        click.option(
            "-n", "--limit", type=click.IntRange(1), default=50, show_default=True, metavar="N", help="How many."
        ),
        click.option("--after", metavar="CURSOR", help="Go on where an earlier page ended."),
        click.option("--all", "everything", is_flag=True, help="Print every page."),
        fleet_options(),
    )


def print_pages(
    method: Callable[..., Awaitable[Struct]],
    header: Sequence[str],
    row: Callable[[Any], Sequence[object]],
    *,
    selection: Selection,
    limit: int,
    after: str | None,
    everything: bool,
    as_json: bool,
    **where: Any,
) -> None:
    """`method` is one of `Admin`'s, whose page holds its items and then the next cursor."""

    async def run(cursor: str | None) -> None:
        printed = 0
        async with administer(**where) as admin:
            while everything or printed < limit:
                size = _LARGEST_PAGE if everything else min(limit - printed, _LARGEST_PAGE)
                items, cursor = structs.astuple(await method(admin, selection, after=cursor, limit=size))
                if items:
                    click.echo("\n".join(map(json_line, items)) if as_json else table(header, [*map(row, items)]))
                printed += len(items)
                if cursor is None:
                    break
        if cursor is not None:
            note(f"There may be more: add --all, or --after {cursor}")
        elif not printed and not as_json:
            note("There are none.")

    asyncio.run(run(after))
