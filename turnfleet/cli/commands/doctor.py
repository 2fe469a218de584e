"""`doctor`: is this fleet set up to keep its promises?"""

import asyncio
import sys
from typing import TYPE_CHECKING, Any

import click

from turnfleet.cli.checks.finding import Finding
from turnfleet.cli.checks.storage import check_redis
from turnfleet.cli.checks.workers import check_workers, coordinators
from turnfleet.cli.connecting import administer
from turnfleet.cli.figures import counted
from turnfleet.cli.loading import load_app
from turnfleet.cli.selecting import fleet_options
from turnfleet.cli.terminal import json_line, one_line

if TYPE_CHECKING:
    from turnfleet.app import App

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "failure": ("✗", "red")}
_NAME_WIDTH = 13


@click.command()
@click.argument("target", metavar="[MODULE:app]", required=False)
@click.option("--skip", multiple=True, type=click.Choice(["key", "sandbox"]), help="For a machine that needs none.")
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@fleet_options()
def doctor(target: str | None, skip: tuple[str, ...], strict: bool, as_json: bool, **where: Any) -> None:
    """Check Redis, the workers, and this machine's API key and sandbox.

    Given the app, it checks that app's models, pools and sandbox. It exits with 1 if a check fails.
    """
    app = load_app(target) if target else None
    findings = asyncio.run(_examine(app, skip, where))
    failures, warnings = (sum(each.level == level for each in findings) for level in ("failure", "warning"))
    healthy = not failures and not (strict and warnings)
    if as_json:
        click.echo(json_line({"ok": healthy, "findings": findings}))
    else:
        click.echo("\n".join(map(_as_text, findings)))
        click.echo(f"\n{counted(failures, 'failure')}, {counted(warnings, 'warning')}.")
    sys.exit(0 if healthy else 1)


async def _examine(app: "App | None", skip: tuple[str, ...], where: dict[str, Any]) -> list[Finding]:
    async with administer(**where) as admin:
        checkup = await admin.checkup()
    findings = [*check_redis(checkup), *check_workers(checkup, app.pools if app else ())]
    if "key" not in skip:
        from turnfleet.cli.checks.key import check_key

        models = {model for agent in app.agents.values() for model in agent.models} if app else ()
        findings.append(await check_key(models, coordinators(checkup) > 0))
    if "sandbox" not in skip and sys.platform != "win32":
        from turnfleet.cli.checks.sandbox import check_sandbox

        findings.append(await check_sandbox(app))
    return findings


def _as_text(finding: Finding) -> str:
    mark, colour = _MARKS[finding.level]
    line = f"{click.style(mark, fg=colour)} {finding.check:<{_NAME_WIDTH}} {one_line(finding.found)}"
    return f"{line}\n  {'':<{_NAME_WIDTH}} → {one_line(finding.advice)}" if finding.advice else line
