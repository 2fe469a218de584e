"""How commands in a second terminal find the Redis of a running `dev`.

`dev` writes the address to a private file, and holds a lock on it. The kernel drops the lock however `dev` ends, so a
file that is not locked is stale, and its port may be another program's by now.
"""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec

from turnfleet_broker.errors import ConfigError

STATE_FOLDER = ".turnfleet"
_FILE = "dev.json"


class Address(msgspec.Struct, frozen=True):
    redis_url: str
    namespace: str


def prepare(project: Path) -> Path:
    """Make the folder in which `dev` keeps its files."""
    if _read(project):
        raise ConfigError(f"`turnfleet dev` is already running in {project}")
    folder = project / STATE_FOLDER
    with _writing_to(folder):
        folder.mkdir(mode=0o700, exist_ok=True)
        with suppress(FileExistsError), (folder / ".gitignore").open("x") as file:
            file.write("*\n")
    return folder


@contextmanager
def advertise(folder: Path, address: Address) -> Iterator[None]:
    import fcntl

    with ExitStack() as stack:
        with _writing_to(folder):
            descriptor, draft = tempfile.mkstemp(dir=folder)  # mode 0600
            file = stack.enter_context(open(descriptor, "wb", buffering=0))
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(msgspec.json.encode(address))
            os.replace(draft, folder / _FILE)
        stack.callback((folder / _FILE).unlink, missing_ok=True)
        yield


def find(start: Path) -> Address | None:
    """The nearest running `dev` of this user, in `start` or above."""
    return next(filter(None, map(_read, (start, *start.parents))), None)


def _read(project: Path) -> Address | None:
    path = project / STATE_FOLDER / _FILE
    with suppress(OSError, msgspec.DecodeError):
        if _is_private(path.lstat()):
            with path.open("rb") as file:
                if _is_private(os.fstat(file.fileno())) and _is_locked(file):  # again: it may have been swapped
                    return msgspec.json.decode(file.read(), type=Address)
    return None


def _is_private(status: os.stat_result) -> bool:
    """Else another user could have our messages sent to a Redis of theirs, through a file in /tmp for example."""
    return stat.S_ISREG(status.st_mode) and not status.st_mode & 0o077 and status.st_uid == os.getuid()


def _is_locked(file: IO[bytes]) -> bool:
    import fcntl  # missing on Windows, where the client's commands must still work

    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"cannot write to {folder}: {error.strerror}") from None
