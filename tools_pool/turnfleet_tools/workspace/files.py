"""Loads and stores whole files. These calls block, so they are made in threads."""

import os
import secrets
import stat
from contextlib import suppress
from dataclasses import dataclass

from turnfleet_tools.context import ToolError
from turnfleet_tools.workspace.paths import Entry

MAX_FILE_BYTES = 32 * 2**20

_TOO_LARGE = f"is over {MAX_FILE_BYTES // 2**20} MB"


@dataclass(frozen=True, slots=True)
class File:
    data: bytes
    status: os.stat_result


def status_of(entry: Entry) -> os.stat_result | None:
    try:
        return os.stat(entry.name, dir_fd=entry.folder, follow_symlinks=False)
    except FileNotFoundError:
        return None


def load(entry: Entry) -> File:
    # Without O_NONBLOCK, opening a FIFO would wait for a writer.
    descriptor = os.open(entry.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=entry.folder)
    try:
        status = os.fstat(descriptor)
        _check_regular(entry, status)
        if status.st_size > MAX_FILE_BYTES:
            raise ToolError(f"{entry.path} {_TOO_LARGE}. Take it in parts, with grep or bash.")
        with open(descriptor, "rb", closefd=False) as file:
            return File(file.read(status.st_size), status)  # no more, even if it is growing
    finally:
        os.close(descriptor)


def store(entry: Entry, data: bytes, replacing: os.stat_result | None) -> None:
    """Replace the file in one step, keeping its mode, unless it is no longer the one described by `replacing`."""
    check_size(entry.path, len(data))
    if replacing:
        _check_regular(entry, replacing)
    draft = f".turnfleet-{secrets.token_hex(8)}"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=entry.folder)
    try:
        with open(descriptor, "wb") as file:
            if replacing:
                os.fchmod(descriptor, replacing.st_mode & 0o777)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        if _version(status_of(entry)) != _version(replacing):
            raise ToolError(f"{entry.path} changed while it was being written, and was left alone. Read it again.")
        os.rename(draft, entry.name, src_dir_fd=entry.folder, dst_dir_fd=entry.folder)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=entry.folder)
        raise


def check_size(path: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ToolError(f"The new content of {path} {_TOO_LARGE}.")


def _check_regular(entry: Entry, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{entry.path} is a folder, not a file.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{entry.path} is not a regular file.")


def _version(status: os.stat_result | None) -> tuple[int, int, int] | None:
    return (status.st_ino, status.st_size, status.st_mtime_ns) if status else None
