"""Printing what comes in pages."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import click

from turnfleet.cli.columns import table
from turnfleet.cli.options import F, together
from turnfleet.cli.terminal import json_line, note

T = TypeVar("T")

_LARGEST_PAGE = 1000


def page_options() -> Callable[[F], F]:
    return together(
        click.option("-n", "--limit", type=click.IntRange(1), default=50, show_default=True, metavar="N"),
        click.option("--after", metavar="CURSOR", help="Go on where an earlier page ended."),
        click.option("--all", "everything", is_flag=True, help="Print every page."),
    )


async def print_pages(
    fetch: Callable[[str | None, int], Awaitable[tuple[Sequence[T], str | None]]],
    header: Sequence[str],
    row: Callable[[T], Sequence[object]],
    *,
    limit: int,
    after: str | None,
    everything: bool,
    as_json: bool,
) -> None:
    """`fetch` takes a cursor and a page's size, and gives the page with the next cursor."""
    printed = 0
    while True:
        page, after = await fetch(after, _LARGEST_PAGE if everything else min(limit - printed, _LARGEST_PAGE))
        if page:
            click.echo("\n".join(map(json_line, page)) if as_json else table(header, [*map(row, page)]))
        printed += len(page)
        if after is None or (printed >= limit and not everything):
            break
    if after is not None:
        note(f"There may be more: add --all, or --after {after}")
    elif not printed and not as_json:
        note("There are none.")
