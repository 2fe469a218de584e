"""docs/operations.md, as its tests read it."""

import asyncio
import re
import textwrap

from tests.deploy.programs import run
from tests.support.processes import ROOT

PAGE = ROOT / "docs/operations.md"


def section(heading):
    return re.search(rf"^#+ {heading}\n(.*?)(?=^##|\Z)", PAGE.read_text(), re.DOTALL | re.MULTILINE)[1]


def blocks(heading):
    return [textwrap.dedent(code) for code in re.findall(r"```\w+\n(.*?) *```", section(heading), re.DOTALL)]


async def type_in(commands, folder, env):
    return await asyncio.to_thread(run, "bash", "-eo", "pipefail", "-c", commands, cwd=folder, env=env)
