"""Puts the workspace tools together."""

import asyncio
import os
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import Literal

from turnfleet_broker.errors import ConfigError
from turnfleet_tools.context import ToolContext
from turnfleet_tools.definition import Tool
from turnfleet_tools.resources import resource
from turnfleet_tools.traits import Option
from turnfleet_tools.workspace import shell
from turnfleet_tools.workspace.bash_tool import MAX_SECONDS, BashTool
from turnfleet_tools.workspace.file_tools import FileTools
from turnfleet_tools.workspace.folders import ASSET, Folders, Setup
from turnfleet_tools.workspace.forks import telling_forks
from turnfleet_tools.workspace.options import Sandbox
from turnfleet_tools.workspace.sandbox import Launcher
from turnfleet_tools.workspace.search_tools import SearchTools

_SECONDS = 600  # any call may be the first, which waits for the set-up

_ABORTS: dict[str, Option] = {
    "writes": lambda arguments: not shell.is_read_only(arguments["command"]),
    "all": True,
    "never": False,
}


def workspace_tools(
    root: str | os.PathLike[str],
    *,
    setup: Setup | None = None,
    sandbox: Sandbox | None = None,
    abort_siblings: Literal["writes", "all", "never"] = "writes",
    pool: str = "default",
) -> list[Tool]:
    """`read`, `glob`, `grep`, `edit`, `write` and `bash`, and the errands behind `put_file`, `get_file` and `delete`.

    Args:
        root: Holds a folder for each conversation. All the pool's workers must see the same files there.
        setup: Called as `setup(ctx, folder)`, outside the sandbox, to fill a new folder. May be async.
        sandbox: What commands may see and use.
        abort_siblings: Which commands end the rest of their reply's calls when they fail.
        pool: The pool of tool workers that runs these tools.
    """
    if not isinstance(root, str | os.PathLike) or not os.fspath(root):
        raise ConfigError(f"workspace_tools: root must be the path of a folder, not {root!r}")
    if not (setup is None or callable(setup)):
        raise ConfigError("workspace_tools: setup must be a function that takes a ToolContext and a Path")
    if not isinstance(sandbox, Sandbox | None):
        raise ConfigError(f"workspace_tools: sandbox must be a Sandbox, not {type(sandbox).__name__}")
    if abort_siblings not in _ABORTS:
        raise ConfigError(f"workspace_tools: abort_siblings is one of {', '.join(_ABORTS)}, not {abort_siblings!r}")
    options, folders = sandbox or Sandbox(), Folders(Path(root).resolve(), setup)

    @resource
    async def workspace_sandbox() -> AsyncIterator[Launcher]:
        await asyncio.to_thread(folders.prepare)
        yield await Launcher.open(options, folders.root)

    def launcher(ctx: ToolContext) -> Launcher:
        return ctx.resource(workspace_sandbox)

    async def discard(ctx: ToolContext, value: str) -> None:
        await folders.discard(value, launcher(ctx))

    files, search, commands = FileTools(folders), SearchTools(folders, launcher), BashTool(folders, launcher, options)
    make = partial(Tool, pool=pool, resources=[workspace_sandbox], timeout=_SECONDS)
    return [
        make(telling_forks(files.read), read_only=True),
        make(telling_forks(search.glob), read_only=True),
        make(telling_forks(search.grep), read_only=True),
        make(telling_forks(files.edit)),
        make(telling_forks(files.write)),
        make(
            telling_forks(commands.bash),
            description=commands.description,
            read_only=commands.is_read_only,
            abort_siblings=_ABORTS[abort_siblings],
            timeout=_SECONDS + MAX_SECONDS,
        ),
        make(files.put_file, errand=True),
        make(files.get_file, errand=True),
        make(discard, name=f"discard_{ASSET}", errand=True),
    ]
