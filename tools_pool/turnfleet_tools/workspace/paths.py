"""Finds a path inside a workspace, whatever `bash` does to the folder meanwhile.

The kernel is never given more than one name, and never follows a link. Each folder on the way is held open, and links
are followed here, so there is no moment between a check and a use at which a name could be swapped.
"""

import errno
import os
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from turnfleet_tools.context import ToolError

MOUNT_POINT = "/workspace"

_MAX_PATH_CHARACTERS = 4096
_MAX_STEPS = 256  # bounds both the open folders and loops of links
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass(frozen=True, slots=True)
class Entry:
    """A name in an open folder. It may not exist, and may have become a link by now, so use it with `O_NOFOLLOW`."""

    folder: int
    name: str
    path: str
    """From the top of the workspace, without links."""


@contextmanager
def locate(workspace: Path, path: str, *, make_folders: bool = False) -> Iterator[Entry]:
    """Raises `ToolError`, also for an `OSError` in the block, whose own text could name the worker's folders."""
    if not path or "\0" in path or len(path) > _MAX_PATH_CHARACTERS:
        raise ToolError(f"A path must have 1 to {_MAX_PATH_CHARACTERS} characters, and no NUL.")
    try:
        with ExitStack() as opened:
            yield _walk(workspace, path, make_folders, opened)
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror}.") from None


def _walk(workspace: Path, path: str, make_folders: bool, opened: ExitStack) -> Entry:
    def hold(name: str | Path, parent: int | None) -> int:
        descriptor = os.open(name, _FOLDER, dir_fd=parent)
        opened.callback(os.close, descriptor)
        return descriptor

    outside = ToolError(f"{path} leads outside the workspace. Give a path relative to it.")
    folders, names, ahead = [hold(workspace, None)], list[str](), deque[str]()

    def head_for(target: PurePosixPath) -> None:
        if target.is_absolute():
            top = next((top for top in (Path(MOUNT_POINT), workspace) if target.is_relative_to(top)), None)
            if top is None:
                raise outside
            target = target.relative_to(top)
            del folders[1:], names[:]
        ahead.extendleft(reversed(target.parts))

    head_for(PurePosixPath(path))
    for _ in range(_MAX_STEPS):
        name = ahead.popleft() if ahead else "."
        if name == "..":
            if not names:
                raise outside
            del folders[-1], names[-1]
        elif (target := _link_target(folders[-1], name)) is not None:
            head_for(PurePosixPath(target))
        elif not ahead:
            return Entry(folders[-1], name, str(PurePosixPath(*names, name)))
        else:
            if make_folders and ".." not in ahead:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folders[-1])
            folders.append(hold(name, folders[-1]))
            names.append(name)
    raise ToolError(f"{path} leads through too many links or folders.")


def _link_target(folder: int, name: str) -> str | None:
    try:
        return os.readlink(name, dir_fd=folder)
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOENT):
            return None
        raise
