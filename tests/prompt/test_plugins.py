import sys

import pytest

from turnfleet_broker.errors import ConfigError
from turnfleet_worker.prompt.plugins import Plugin, load_plugin

IMPORT = "from turnfleet_worker.prompt.plugins import Plugin\n"
CODE = f"""{IMPORT}
from turnfleet_tools.definition import tool
from turnfleet_worker.prompt.commands import command
from .helpers import ANSWER

@tool
def find(order: str) -> str:
    return ANSWER

@command
def ping(ctx, arguments):
    return "pong"

plugin = Plugin("orders", tools=[find], commands=[ping], hooks="hooks", agents=["agent"])
"""


def test_a_folder_adds_its_files_to_its_code(write, tmp_path):
    write("plugin.py", CODE)
    write("helpers.py", "ANSWER = 'found'")
    write("commands/greet.md", "Hi")
    write("skills/refunds/SKILL.md", "---\ndescription: Refunds\n---\n")
    plugin = load_plugin(tmp_path)
    assert (plugin.name, plugin.hooks, plugin.agents, plugin.tools[0]("A17")) == (
        "orders",
        "hooks",
        ("agent",),
        "found",
    )
    assert [each.name for each in (*plugin.commands, *plugin.skills)] == ["greet", "ping", "refunds"]
    assert load_plugin(str(tmp_path)) == plugin  # The code ran once, so the tools are the same objects.
    assert load_plugin(plugin) is plugin


def test_a_folder_needs_no_code_but_must_look_like_a_path(write, tmp_path, monkeypatch):
    write("shop/commands/greet.md", "Hi")
    write("shop/skills/.gitkeep", "")
    monkeypatch.chdir(tmp_path)
    assert load_plugin("./shop").name == "shop"
    with pytest.raises(ConfigError, match=r"write '\./shop'"):
        load_plugin("shop")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("notes.md", "", ": expected a folder with skills/"),
        ("plugin.py", "plugin = 1", r"/plugin.py: it must define plugin = Plugin"),
        ("plugin.py", "\nraise ValueError('a\\nb')", "/plugin.py: line 2 raised ValueError: a b"),
        ("plugin.py", "def", "/plugin.py: importing it raised SyntaxError"),
        ("plugin.py", IMPORT + "Plugin('a', tools=[print])", "/plugin.py: line 2 .*'print' is not a tool"),
        ("plugin.py", IMPORT + "Plugin('a', skills='skills')", "/plugin.py: line 2 .*skills must be a list"),
        ("commands/a.md", "", "/commands/a.md: it has no prompt"),
    ],
)
def test_a_broken_folder_is_named_with_the_cause_every_time(write, tmp_path, name, content, cause):
    write(name, content)
    for _ in range(2):
        with pytest.raises(ConfigError, match=f"^{tmp_path}{cause}"):
            load_plugin(tmp_path)


@pytest.fixture
def installed(write, tmp_path, monkeypatch):
    packages = {
        "one": "good = good_plugin:plugin\nbad = bad_plugin:plugin\nwrong = good_plugin\ntwice = a:b",
        "two": "twice = c:d",
    }
    for package, entries in packages.items():
        write(f"{package}-1.dist-info/METADATA", f"Name: {package}\nVersion: 1\n")
        write(f"{package}-1.dist-info/entry_points.txt", f"[turnfleet.plugins]\n{entries}\n")
    write("good_plugin.py", IMPORT + "plugin = Plugin('good')")
    write("bad_plugin.py", "1 / 0")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("good_plugin", None)


def test_an_entry_point_loads_without_its_broken_neighbours(installed):
    assert load_plugin("good") == Plugin("good")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent", "installed: bad, good, twice, wrong"),
        ("bad", "bad_plugin:plugin raised ZeroDivisionError"),
        ("wrong", "must be a Plugin, not module"),
        ("twice", "several packages offer it: a:b, c:d"),
    ],
)
def test_a_broken_entry_point_is_named_with_the_cause(installed, name, cause):
    with pytest.raises(ConfigError, match=f"^plugin '{name}': .*{cause}"):
        load_plugin(name)
