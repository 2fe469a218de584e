"""Each conversation's folder: made and set up on first use, and removed with the conversation."""

import asyncio
import re
import secrets
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from turnfleet_broker.errors import ConfigError
from turnfleet_tools.context import ToolContext, ToolError
from turnfleet_tools.functions import is_async
from turnfleet_tools.workspace.sandbox import Launcher

Setup = Callable[[ToolContext, Path], object]

ASSET = "workspace"

_ABANDONED_SECONDS = 24 * 3600
_UNLOCK = ("chmod", "-R", "u+rwX")  # rm cannot empty a read-only folder, such as Go leaves
_UNLOCK_SECONDS = 300


class Folders:
    def __init__(self, root: Path, setup: Setup | None) -> None:
        self.root = root
        self._setup = setup
        self._unfinished = root / ".unfinished"
        self._making = WeakValueDictionary[tuple[str, str], asyncio.Lock]()

    def prepare(self) -> None:
        """Make the root, and remove what workers that died during a set-up have left."""
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._unfinished.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"workspaces cannot be kept in {self.root}: {error.strerror}") from None
        for folder in self._unfinished.iterdir():
            with suppress(OSError, subprocess.CalledProcessError):
                if folder.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    _remove_unused(folder)

    async def of(self, ctx: ToolContext) -> Path:
        name = await ctx.asset(ASSET)
        if name is None:
            async with self._making.setdefault((ctx.tenant, ctx.conversation), asyncio.Lock()):
                name = await ctx.asset(ASSET) or await self._make(ctx)
        folder = self._named(name)
        if not await asyncio.to_thread(folder.is_dir):
            raise ToolError(
                "This conversation's workspace is gone: its folder was removed, or this worker lacks the shared "
                "volume. Its files cannot be reached, and no empty one is made in its place. Tell the user."
            )
        return folder

    async def discard(self, name: str, launcher: Launcher) -> None:
        folder = self._named(name)
        with suppress(FileNotFoundError):
            await asyncio.to_thread(folder.chmod, 0o700)
            # In the sandbox: a command may still be running, and could swap in a link under chmod.
            await launcher.program([*_UNLOCK, "."], folder, read_only=False).run(_UNLOCK_SECONDS, lambda _: None)
        await asyncio.to_thread(_remove, folder)

    async def _make(self, ctx: ToolContext) -> str:
        """The name is recorded last, so a folder that has one is complete. Of two racing workers, one wins."""
        name = secrets.token_hex(16)
        draft = self._unfinished / name
        await asyncio.to_thread(draft.mkdir, mode=0o700)
        try:
            if self._setup and is_async(self._setup):
                await self._setup(ctx, draft)  # type: ignore[misc]
            elif self._setup:
                await asyncio.to_thread(self._setup, ctx, draft)
            await asyncio.to_thread(draft.rename, self._named(name))
        except BaseException as error:
            with suppress(OSError, subprocess.CalledProcessError):
                await asyncio.to_thread(_remove_unused, draft)
            if isinstance(error, ToolError) or not isinstance(error, Exception):
                raise
            # Logged with its cause, which may quote credentials and so is not for the model.
            raise SetupFailed(f"the workspace could not be set up ({type(error).__name__})") from error
        # Shielded: a call that is cancelled here must not leave a folder that nobody owns.
        return await asyncio.shield(self._claim(ctx, name))

    async def _claim(self, ctx: ToolContext, name: str) -> str:
        try:
            winner = await ctx.own(ASSET, name)
        except ToolError:  # the conversation has been deleted; after any other error, the name may be recorded
            await asyncio.to_thread(_remove_unused, self._named(name))
            raise
        if winner != name:
            await asyncio.to_thread(_remove_unused, self._named(name))
        return winner

    def _named(self, name: str) -> Path:
        if not re.fullmatch("[0-9a-f]{32}", name):
            raise ToolError(f"The conversation's asset {ASSET!r} does not name a workspace.")
        return self.root / name


class SetupFailed(Exception):
    """The next call tries again."""


def _remove_unused(folder: Path) -> None:
    """For a folder in which no command has ever run, so that none can swap in a link under `chmod`."""
    subprocess.run([*_UNLOCK, folder], stderr=subprocess.DEVNULL)
    _remove(folder)


def _remove(folder: Path) -> None:
    """Not `shutil.rmtree`, which fails on very deep folders."""
    subprocess.run(["rm", "-rf", folder], stderr=subprocess.DEVNULL, check=True)
