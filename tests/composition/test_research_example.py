import asyncio
import json
import os
import runpy
import sys
from pathlib import Path

import pytest

from turnfleet.testing import ScriptedAPI

EXAMPLE = Path(__file__).parents[2] / "examples" / "research"


@pytest.mark.parametrize("flags", [[], ["--live"]], ids=["scripted", "live"])
async def test_it_fans_a_question_out_and_prints_a_structured_report(flags):
    """For `--live`, the SDK's variables lead to a scripted API of this test's."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("ANTHROPIC_", "TURNFLEET_"))}
    async with ScriptedAPI(runpy.run_path(EXAMPLE / "scripted.py")["model"]) as api:
        env |= {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": "any", "no_proxy": "127.0.0.1"}
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            sys.executable, EXAMPLE, *flags, env=env, stdout=pipe, stderr=pipe
        )
        report, progress = await process.communicate()

    assert process.returncode == 0, progress
    sources = [finding["sources"] for finding in json.loads(report)["findings"]]
    assert sources == [["Solar survey"], ["Wind mast log"], ["River study"], ["Meter readings"]]
    assert b'researcher 2: search {"words":"wind"}' in progress
    assert (api.served, api.rejected) == (10 if flags else 0, [])
