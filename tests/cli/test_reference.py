"""docs/cli.md against the code."""

import re
from pathlib import Path
from typing import get_args

import click
import pytest
from msgspec import structs

from turnfleet import Settings
from turnfleet.cli import main
from turnfleet.cli.commands.send import EXIT_STATUS
from turnfleet_broker.results import Status

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "cli.md").read_text()
SECTIONS = dict(re.findall(r"^## (.+?)\n(.*?)(?=^## |\Z)", PAGE, re.MULTILINE | re.DOTALL))
SHARED = {
    "#role-options": ["Role options", "Settings"],
    "#http-options": ["HTTP options"],
    "#client-options": ["Client options"],
    "#conditions": ["Conditions"],
    "#change-options": ["Change options"],
    "#page-options": ["Page options"],
    "#fleet-options": ["Fleet options"],
}


def commands(group, prefix=""):
    ctx = click.Context(group)
    for name in group.list_commands(ctx):
        if isinstance(command := group.get_command(ctx, name), click.Group):
            yield from commands(command, f"{name} ")
        elif not command.hidden:
            yield prefix + name, command


COMMANDS = dict(commands(main))


def rows(*titles):
    return [line for title in titles for line in SECTIONS[title].splitlines() if line.startswith("| `")]


def test_the_overview_lists_the_commands():
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", PAGE.partition("\n## ")[0], re.MULTILINE))
    assert re.findall(r"`([a-z]+(?: [a-z]+)?)", first_cells) == list(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_options_and_variables_are_those_documented(name):
    title = f"`{name}`"
    shared = [each for link, titles in SHARED.items() if link in SECTIONS[title] for each in titles]
    table = "\n".join(rows(title, *shared))
    options = [param for param in COMMANDS[name].params if isinstance(param, click.Option)]

    assert set(re.findall(r"(?:\| |, )`(--?[a-z-]+)", table)) == {flag for option in options for flag in option.opts}
    assert all(f"`{option.envvar}`" in table for option in options if option.envvar)


@pytest.mark.parametrize("page", sorted(DOCS.glob("*.md")), ids=lambda page: page.name)
def test_the_commands_in_the_guides_have_the_flags_that_they_are_given(page):
    for name, rest in re.findall(rf"(?<!-n )turnfleet ({'|'.join(COMMANDS)})\b([^`|#;&\n]*)", page.read_text()):
        known = {"--help", *(flag for param in COMMANDS[name].params for flag in param.opts)}
        assert set(re.findall(r" (--[a-z-]+)", rest)) <= known, f"turnfleet {name}{rest}"


def test_every_setting_is_documented_with_its_default():
    cells = [[cell.strip(" `") for cell in row.split("|")] for row in rows("Settings")]
    defaults = {variable.removeprefix("TURNFLEET_").lower(): default for _, variable, _, default, *_ in cells}

    assert list(defaults) == list(Settings.__struct_fields__)
    assert all(defaults[name] == str(value) for name, value in structs.asdict(Settings()).items() if value is not None)


@pytest.mark.parametrize("status", get_args(Status))
def test_every_status_has_its_documented_exit_status(status):
    assert re.search(rf"^\| {EXIT_STATUS[status]} \|.*`{status}`", SECTIONS["Exit status"], re.MULTILINE)
