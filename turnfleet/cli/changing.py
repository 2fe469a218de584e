"""Changing many conversations at once: what must be said first, and what is reported afterwards."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

import click
from click.core import ParameterSource
from msgspec.structs import replace

from turnfleet.cli.columns import table
from turnfleet.cli.connecting import administer
from turnfleet.cli.figures import counted
from turnfleet.cli.options import F, together
from turnfleet.cli.selecting import as_flags, check_ids, dry_run_option, fleet_options
from turnfleet.cli.terminal import json_line, spelled_out
from turnfleet_broker.client.admin import Admin, Report, Selection
from turnfleet_broker.errors import InvalidRequest


def change_options() -> Callable[[F], F]:
    """`Change.make` takes what they give."""
    return together(
        click.option("--all", "everything", is_flag=True, help="Go ahead without any other condition."),
        dry_run_option,
        click.option("-y", "--yes", is_flag=True, help="Do not ask first. Needed where there is no terminal."),
        fleet_options(),
    )


@dataclass(frozen=True)
class Change:
    verb: str
    done: str
    noun: str = "conversation"
    harm: Literal["none", "some", "erases"] = "some"
    """It asks first about --all; with some, about any selection; if it erases, even about ids."""

    def make(
        self,
        call: Callable[[Admin, Selection, bool], Awaitable[Report]],
        selection: Selection,
        *,
        everything: bool,
        dry_run: bool,
        yes: bool,
        as_json: bool,
        redis_url: str | None,
        namespace: str | None,
        named: bool = False,
    ) -> None:
        """`call` gets whether it is a dry run. `named` says that it goes by ids other than the selection's."""
        named |= selection.conversations is not None
        if named and everything:
            raise click.UsageError("give either ids or --all")
        if not (named or everything or self._has_condition(selection)):
            raise click.UsageError(f"say what to {self.verb}: by id, with a condition such as --agent, or with --all")
        selection = replace(selection, everything=everything)

        async def run(dry: bool) -> Report:
            async with administer(redis_url, namespace) as admin:
                await check_ids(admin, selection)
                return await call(admin, selection, dry)

        asks = {"none": everything, "some": not named, "erases": True}[self.harm]
        if asks and not (dry_run or yes):
            self._confirm(asyncio.run(run(True)), selection)
        self.tell(asyncio.run(run(dry_run)), as_json)

    def tell(self, report: Report, as_json: bool) -> None:
        click.echo(json_line(report) if as_json else self._as_text(report))

    def _has_condition(self, selection: Selection) -> bool:
        """A tenant alone may be what is left of a command whose id was an empty variable."""
        typed = click.get_current_context().get_parameter_source("tenant") is ParameterSource.COMMANDLINE
        return replace(selection, tenant=None) != Selection() or (typed and self.harm != "erases")

    def _confirm(self, preview: Report, selection: Selection) -> None:
        if not sys.stdin.isatty():
            raise InvalidRequest(
                f"this would {self.verb} {counted(preview.count, self.noun)}; add --yes to go ahead, "
                "or --dry-run to see which"
            )
        click.echo(self._as_text(preview), err=True)
        if self.harm == "erases" and selection.conversations is None:
            question = f"This cannot be undone. To {self.verb} {as_flags(selection)}, type their number"
            agreed = click.prompt(question, "", show_default=False, err=True).replace(",", "") == str(preview.count)
        else:
            agreed = click.confirm(f"{self.verb.capitalize()} {as_flags(selection)}?", err=True)
        if not agreed:
            raise InvalidRequest("it was not confirmed, and nothing was changed")

    def _as_text(self, report: Report) -> str:
        lines = [table(["TENANT", "CONVERSATION"], [(each.tenant, each.id) for each in report.sample])]
        lines = lines if report.sample else []
        if 0 < len(report.sample) < report.count:
            lines.append(f"… and {report.count - len(report.sample):,} more")
        skipped = f"; {report.skipped:,} skipped" * bool(report.skipped)
        did = f"Would {self.verb}" if report.dry_run else self.done
        lines.append(f"{did} {counted(report.count, self.noun)}{skipped}.")
        return "\n".join([*lines, *map(spelled_out, report.notes)])
