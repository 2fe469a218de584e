"""`bash`, and how each of its calls may be scheduled."""

from collections.abc import Callable
from contextlib import closing
from typing import Annotated, Any

from msgspec import Meta

from turnfleet_tools.context import ToolContext, ToolError
from turnfleet_tools.failures import MAX_FAILURE_BYTES
from turnfleet_tools.workspace import shell
from turnfleet_tools.workspace.folders import Folders
from turnfleet_tools.workspace.options import Sandbox
from turnfleet_tools.workspace.output import Output, Progress
from turnfleet_tools.workspace.paths import MOUNT_POINT
from turnfleet_tools.workspace.sandbox import Launcher

MAX_SECONDS = 3600

_FAILURE_OUTPUT_BYTES = MAX_FAILURE_BYTES - 500  # a longer failure would lose its end, where the cause is


class BashTool:
    def __init__(self, folders: Folders, launcher: Callable[[ToolContext], Launcher], sandbox: Sandbox) -> None:
        self._folders, self._launcher, self._sandbox = folders, launcher, sandbox

    @property
    def description(self) -> str:
        text = (
            "Run a bash command in the workspace. Each call starts a new shell there, and whatever it leaves running "
            "is killed. There is no terminal. Of long output you get the start and the end."
        )
        if self._sandbox.pod_is_sandbox:
            return text
        offline = "" if self._sandbox.network else " There is no network."
        return f"{text} Only files in the workspace, {MOUNT_POINT}, are kept: /tmp is new for each call.{offline}"

    def is_read_only(self, arguments: dict[str, Any]) -> bool:
        # It takes the mount to make sure: even `git status` runs whatever .git/config names.
        return not self._sandbox.pod_is_sandbox and shell.is_read_only(arguments["command"])

    async def bash(
        self, ctx: ToolContext, command: str, timeout: Annotated[float, Meta(gt=0, le=MAX_SECONDS)] = 120
    ) -> str:
        """Run a command.

        Args:
            command: One or more lines of bash.
            timeout: Seconds until it is killed.
        """
        workspace, read_only = await self._folders.of(ctx), self.is_read_only({"command": command})
        program = self._launcher(ctx).program(["/bin/bash", "-c", "--", command], workspace, read_only=read_only)
        output, progress = Output(), Progress(ctx.progress)

        def collect(chunk: bytes) -> None:
            output.add(chunk)
            progress.add(chunk)

        try:
            with closing(progress):
                status = await program.run(timeout, collect)
        except TimeoutError:
            raise _failure(f"Killed after {timeout:g} s. What it had done by then stays done.", output) from None
        if shell.is_failure(command, status):
            raise _failure(f"Exit code {status}", output)
        return f"Exit code {status}\n{output.text()}".rstrip() if status else output.text()


def _failure(verdict: str, output: Output) -> ToolError:
    return ToolError(f"{verdict}\n{output.text(_FAILURE_OUTPUT_BYTES)}".rstrip())
