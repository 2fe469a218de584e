"""A coding agent. Each conversation works in its own clone of the repository that its caller names."""

import os
import subprocess
from pathlib import Path

from turnfleet import Agent, App, ToolContext, workspace_tools


def clone(ctx: ToolContext, folder: Path) -> None:
    """Runs outside the sandbox, so git has the worker's credentials, and the agent's commands never do."""
    subprocess.run(["git", "clone", "--quiet", "--no-local", "--", ctx.context["repository"], folder], check=True)


app = App(
    [
        Agent(
            "coder",
            model="claude-sonnet-5-6",
            system=(
                "You fix bugs in the repository in your workspace. Run its tests with `python3 -m unittest`. "
                "Once they pass, save your change with `git diff > fix.patch`, and say what was wrong."
            ),
            tools=workspace_tools(os.environ.get("CODER_WORKSPACES", "workspaces"), setup=clone),
            max_steps=30,
        )
    ]
)
