"""The shell snippets of the guides, in their order, on a running fleet."""

import re
import shlex
from pathlib import Path

from tests.support.fleet import app, ask
from turnfleet.testing import Fault

DOCS = Path(__file__).parents[2] / "docs"


def snippets(page):
    return "".join(re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))


async def follow(cli, fleet, page):
    failures = [Fault(529, headers={"x-should-retry": "false"})]
    running = await fleet(app(name="support"), lambda request: failures.pop() if failures else "Fine.")
    cli.use(running.settings.redis_url, running.settings.namespace)
    await ask(running, "Hi", "support", "c1", labels={"customer": "u9"})
    for name, content in re.findall(r"cat > (\S+) <<'END'\n(.*?)END", snippets(page), re.DOTALL):
        (cli.folder / name).write_text(content)
    said = ""
    for line in re.findall(r"^turnfleet (.*)", snippets(page), re.MULTILINE):
        command = cli.start(*shlex.split(line, comments=True))
        if line.startswith("tail"):
            await command.remarks("Waiting for events")
        else:
            assert (await command.ended()).status == 0, command
        said += command.out
    return said


async def test_the_guide_to_troubleshooting(cli, fleet):
    said = await follow(cli, fleet, "troubleshooting.md")
    for done in "Retried", "Paused", "Resumed", "Exported", "Deleted", "Imported":
        assert f"{done} 1 conversation" in said


async def test_the_guide_to_batches(cli, fleet):
    assert (await follow(cli, fleet, "batches.md")).startswith("2 lines: 2 completed.")
