"""`export` and `import`: conversations as JSON Lines."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import click

from turnfleet.cli.changing import Change
from turnfleet.cli.connecting import administer
from turnfleet.cli.figures import counted
from turnfleet.cli.options import setting_option
from turnfleet.cli.selecting import check_ids, dry_run_option, fleet_options, selection_options
from turnfleet.cli.terminal import escaped_json, json_line, note
from turnfleet_broker.client.admin import Report, Selection
from turnfleet_broker.errors import InvalidRequest

_CHUNK_BYTES = 1 << 20


@click.command()
@selection_options()
@click.option("-o", "--out", type=click.Path(dir_okay=False, path_type=Path), help="A new file; by default stdout.")
@click.option("--with-context", is_flag=True, help="Leave nothing out. The context may hold secrets.")
@dry_run_option
@fleet_options()
def export(
    selection: Selection, out: Path | None, with_context: bool, dry_run: bool, as_json: bool, **where: Any
) -> None:
    """Write conversations as JSON Lines, one a line."""

    async def run(file: IO[bytes] | None) -> int:
        count = 0
        async with administer(**where) as admin, aclosing(admin.export(selection, with_context=with_context)) as lines:
            await check_ids(admin, selection)
            async for line in lines:
                count += 1
                if file:
                    file.write(escaped_json(line))
        return count

    if out and os.path.lexists(out):
        raise InvalidRequest(f"{out} already exists; name another file")
    with nullcontext() if dry_run else _whole_or_absent(out) if out else nullcontext(sys.stdout.buffer) as file:
        report = Report(dry_run=dry_run, count=asyncio.run(run(file)))
    whose = f"the tenant {selection.tenant!r}" if selection.tenant else "all tenants"  # a variable may have chosen it
    summary = f"{'Would export' if dry_run else 'Exported'} {counted(report.count, 'conversation')}, of {whose}."
    if out or dry_run:
        click.echo(json_line(report) if as_json else summary)
    else:
        sys.stdout.flush()
        note(summary)


@click.command("import")
@click.argument("file", type=click.File("rb"))
@setting_option("partitions")
@dry_run_option
@fleet_options()
def import_(file: IO[bytes], dry_run: bool, as_json: bool, **where: Any) -> None:
    """Read conversations that `export` wrote. With - as FILE, from stdin.

    One that exists is skipped, so nothing is overwritten and an import can be run again.
    """

    async def run() -> Report:
        async with administer(**where) as admin:
            return await admin.import_(iter(lambda: file.read(_CHUNK_BYTES), b""), dry_run=dry_run)

    Change("import", "Imported").tell(asyncio.run(run()), as_json)


@contextmanager
def _whole_or_absent(path: Path) -> Iterator[IO[bytes]]:
    """Half an export must not pass for a backup. Only its owner may read it."""
    try:
        descriptor, draft = tempfile.mkstemp(".part", f"{path.name}.", path.parent)
        try:
            with open(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise InvalidRequest(f"cannot write {path}: {error.strerror}") from None
