"""`init`: a first agent, with its test."""

import os
import shlex
from importlib import resources
from pathlib import Path

import click

from turnfleet_broker.errors import ConfigError

_PYTEST_CONFIGS = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
_NEXT_STEPS = """\
  pip install pytest pytest-asyncio && pytest   # test it; no API key needed
  turnfleet dev agent:app --scripted            # run it; with ANTHROPIC_API_KEY set, leave out --scripted
  turnfleet chat assistant                      # talk to it, from a second terminal in the same folder"""


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
def init(folder: Path) -> None:
    """Write a small agent and its test.

    FOLDER is made if need be; the default is the current one. No file is ever overwritten.
    """
    names = ["agent.py", "test_agent.py"]
    if not any(os.path.lexists(folder / name) for name in _PYTEST_CONFIGS):  # ours would take the place of theirs
        names.append("pytest.ini")
    if taken := [folder / name for name in names if os.path.lexists(folder / name)]:
        raise ConfigError(f"{taken[0]} already exists, so nothing was written; name another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            with (folder / name).open("xb") as file:
                file.write((resources.files("turnfleet.cli") / "starter" / f"{name}.txt").read_bytes())
    except OSError as error:
        raise ConfigError(f"cannot write to {folder}: {error.strerror}") from None

    click.echo(f"Wrote {', '.join(str(folder / name) for name in names)}. Next:\n")
    if not folder.samefile("."):
        click.echo(f"  cd {shlex.quote(str(folder))}")
    click.echo(_NEXT_STEPS)
