"""`show`: one conversation as a timeline."""

import asyncio
import time
from collections.abc import Iterator

import click

from turnfleet.cli.columns import screen_width
from turnfleet.cli.connecting import administer
from turnfleet.cli.figures import counted, dollars
from turnfleet.cli.options import caller_options
from turnfleet.cli.selecting import json_option
from turnfleet.cli.terminal import json_line, spelled_out
from turnfleet.cli.timeline.drawing import draw
from turnfleet.cli.timeline.fold import Timeline
from turnfleet.cli.timeline.rows import Totals
from turnfleet_broker.client.admin import Admin, Conversation


@click.command()
@click.argument("conversation")
@click.option("-n", "--last", type=click.IntRange(1), metavar="N", help="Only the last N turns.")
@json_option
@caller_options()
def show(
    conversation: str, last: int | None, as_json: bool, tenant: str, redis_url: str | None, namespace: str | None
) -> None:
    """Draw a conversation as a timeline: its steps, calls, retries and costs."""

    async def read() -> tuple[Conversation, Timeline]:
        async with administer(redis_url, namespace) as admin:
            about = await admin.conversation(conversation, tenant=tenant)
            return about, await _timeline(admin, about, "", last)

    about, timeline = asyncio.run(read())
    if as_json:
        click.echo(json_line({"conversation": about, "totals": timeline.totals, "turns": list(timeline.turns)}))
        return
    click.echo("\n".join(_heading(about, timeline.totals)))
    width, now = screen_width(), time.time()
    for turn in timeline.turns:
        click.echo("\n".join(["", *draw(turn, width, now)]))


async def _timeline(admin: Admin, about: Conversation, subagent: str, last: int | None = None) -> Timeline:
    timeline, cursor = Timeline(last), None
    while True:
        page = await admin.log(about.id, tenant=about.tenant, subagent=subagent, after=cursor)
        for entry in page.entries:
            timeline.add(entry)
        if (cursor := page.cursor) is None:
            break
    paths = {path.rpartition("/")[2]: path for path in page.subagents}
    for row in (row for turn in timeline.turns for row in turn.rows if row.id in paths):
        row.subagent = next(iter((await _timeline(admin, about, paths[row.id])).turns), None)
    return timeline


def _heading(about: Conversation, totals: Totals) -> Iterator[str]:
    queued = [f"{counted(about.queued_turns, 'turn')} queued"] * bool(about.queued_turns)
    labels = [f"{name}={value}" for name, values in about.labels.items() for value in values]
    facts = spelled_out(" · ".join([f"tenant {about.tenant}", about.state, *queued, *labels]))
    yield f"{click.style(spelled_out(about.id), bold=True)}  {facts}"
    counts = counted(totals.turns, "turn"), counted(totals.steps, "step"), counted(totals.calls, "call")
    yield " · ".join([*counts, dollars(totals.cost_usd)])
