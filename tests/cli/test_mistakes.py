"""Each mistake gives one clear line and a non-zero exit."""

import pytest

GOOD = "from turnfleet import Agent, App\nshop = Agent('shop', model='any')\napp = App([shop])\n"
TWINS = """
from turnfleet import Agent, App, tool
def twin() -> None: "One of two."
app = App([Agent("shop", model="any", tools=[tool(twin), tool(twin)])])
"""


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("worker absent.inner:app", "there is no module 'absent'"),
        ("worker absent.py:app", "there is no file absent.py"),
        ("worker :app", "name the app as MODULE:ATTRIBUTE"),
        ("worker good:ap", "has no attribute 'ap'; did you mean good:app?"),
        ("worker good:shop", "must be an App, not Agent"),
        ("worker queue:app", "rename yours"),
        ("worker twins:app", "two tools are named 'twin'"),
        ("worker good:app", "set ANTHROPIC_API_KEY"),
        ("tools good:app --pool gpu", "no tool is in pool 'gpu'"),
        ("tools good:app --lease-seconds soon", "lease_seconds"),
        ("tools good:app --concurrency 0", "--concurrency"),
        ("tools good:app --redis-url http://:hunter2@127.0.0.1", "the Redis URL is not valid"),
        ("tools good:app", "cannot reach Redis at 127.0.0.1:"),
        ("send shop Hi", "cannot reach Redis at 127.0.0.1:"),
        ("chat shop", "cannot reach Redis at 127.0.0.1:"),
        ("demo", "cannot reach Redis at 127.0.0.1:"),
        ("demo --live", "set ANTHROPIC_API_KEY"),
        ("dev absent:app", "there is no module 'absent'"),
        ("dev good:app", "add --scripted"),
    ],
)
async def test_a_mistake_is_named_in_one_line(cli, command, words):
    for name, source in {"good": GOOD, "queue": GOOD, "twins": TWINS}.items():
        (cli.folder / f"{name}.py").write_text(source)
    failed = await cli.run(*command.split())

    assert words in failed.error_line
    assert "hunter2" not in failed.out + failed.err


async def test_an_exception_in_the_users_module_keeps_its_traceback(cli):
    package = cli.folder / "src/shop"
    package.mkdir(parents=True)
    for name, source in {"__init__": "", "main": "from . import helper", "helper": "import not_installed"}.items():
        (package / f"{name}.py").write_text(source)
    failed = await cli.run("worker", "src/shop/main.py:app")

    lines = failed.err.splitlines()
    assert failed.status == 1
    assert lines[0].startswith("Traceback") and 'main.py", line 1' in lines[1]
    assert lines[-1] == "ModuleNotFoundError: No module named 'not_installed'"
