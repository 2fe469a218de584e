"""Whether the workspace tools can run a command on this machine."""

import tempfile
from pathlib import Path

from turnfleet.app import App
from turnfleet.cli.checks.finding import Finding
from turnfleet_broker.errors import ConfigError
from turnfleet_tools.definition import Tool
from turnfleet_tools.workspace.options import Sandbox
from turnfleet_tools.workspace.sandbox import Launcher

_RESOURCE = "workspace_sandbox"


async def check_sandbox(app: App | None) -> Finding:
    """The app's own sandboxes, opened as a tool worker would. Without an app, the default one."""
    try:
        return await _of_app(app) if app else await _default()
    except ConfigError as error:
        found, _, advice = str(error).rpartition(". ")
        found, advice = (found, advice) if found else (advice, "Correct the arguments of `workspace_tools`.")
        if app:
            return Finding("sandbox", "failure", found, advice)
        return Finding("sandbox", "warning", found, f"{advice} An app without workspace tools needs no sandbox.")


async def _of_app(app: App) -> Finding:
    tools = (tool for tool in app.tools.values() if isinstance(tool, Tool))
    sandboxes = {resource for tool in tools for resource in tool.resources if resource.name == _RESOURCE}
    finding = Finding("sandbox", "ok", "the app needs none")
    for sandbox in sandboxes:
        async with sandbox.open() as launcher:
            finding = _works(launcher)
    return finding


async def _default() -> Finding:
    with tempfile.TemporaryDirectory() as root:
        return _works(await Launcher.open(Sandbox(), Path(root)))


def _works(launcher: Launcher) -> Finding:
    return Finding("sandbox", "ok", f"a command ran in {'bubblewrap' if launcher.bubblewrap else 'the pod itself'}")
