"""Memory files: the AGENTS.md or CLAUDE.md of a project's root and of the folders below it."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from turnfleet_broker.content import clean_text
from turnfleet_broker.errors import ConfigError
from turnfleet_worker.prompt.documents import read_text
from turnfleet_worker.prompt.sources import Location, blaming, check_inside, existing_path, real_path

MAX_MEMORY_CHARACTERS = 100_000

_NAMES = ("AGENTS.md", "CLAUDE.md")
_MAX_PATH_CHARACTERS = 4096

log = logging.getLogger("turnfleet")


class MemoryFiles:
    def __init__(self, root: Location) -> None:
        self.root = real_path(existing_path(root, "the path of a folder"))
        if not self.root.is_dir():
            raise ConfigError(f"{root}: expected the folder that holds {' or '.join(_NAMES)}, not a file")
        file = _memory_file(self.root)
        self.top = self._read(file) if file else ""

    def nested(self, path: str) -> list[tuple[str, str]]:
        """The name and text of each memory file on the way down to `path`, without the root's own. Never raises."""
        found = []
        for file in filter(None, map(_memory_file, self._folders_down_to(path))):
            try:
                text = self._read(file)
            except ConfigError as error:
                log.warning("a memory file was skipped", extra={"cause": clean_text(str(error))})
                continue
            if text:
                found.append((clean_text(file.relative_to(self.root).as_posix()), text))
        return found

    def _folders_down_to(self, path: str) -> Iterator[Path]:
        if len(path) > _MAX_PATH_CHARACTERS:
            return
        try:
            parts = real_path(self.root / path).relative_to(self.root).parts
        except (ValueError, OSError, RecursionError):  # It is outside the root, or no path at all.
            return
        folder = self.root
        for part in parts:
            folder /= part
            if not os.path.isdir(folder):
                return
            yield folder

    def _read(self, file: Path) -> str:
        with blaming(file):
            check_inside(file, self.root)
            return read_text(file, MAX_MEMORY_CHARACTERS).strip()


def _memory_file(folder: Path) -> Path | None:
    return next((folder / name for name in _NAMES if os.path.lexists(folder / name)), None)
