"""What the loaders of skills, commands and plugins share: paths, names and the wording of errors."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TypeVar

from turnfleet_broker.errors import ConfigError

NAME = r"\w[\w.-]{0,63}"

Location = str | os.PathLike[str]


class _Named(Protocol):
    @property
    def name(self) -> str: ...


_Item = TypeVar("_Item", bound=_Named)


@contextmanager
def blaming(culprit: object) -> Iterator[None]:
    """Turn what goes wrong inside into one line that starts with the culprit."""
    try:
        yield
    except (ConfigError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise ConfigError(" ".join(f"{culprit}: {cause}".splitlines())) from error.__cause__


def existing_path(source: object, expected: str) -> Path:
    if not isinstance(source, str | os.PathLike) or source == "":
        raise ConfigError(f"expected {expected}, not {getattr(source, '__name__', source)!r:.80}")
    path = Path(os.path.expanduser(source))
    with blaming(path):
        if not path.exists():
            raise ConfigError("there is no such file or folder")
    return path


def visible_entries(folder: Path) -> list[Path]:
    with blaming(folder):
        return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def real_path(path: Path) -> Path:
    """Unlike `Path.resolve`, it does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def check_inside(path: Path, folder: Path) -> None:
    if not real_path(path).is_relative_to(real_path(folder)):
        raise ConfigError(f"it is a link that leads out of {folder}")


def check_name(kind: str, name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(NAME, name):
        raise ConfigError(f"a {kind}'s name must be 1 to 64 letters, digits, '_', '.' or '-', not {name!r:.80}")


def sorted_by_name(kind: str, found: Iterable[tuple[_Item, Path | None]]) -> tuple[_Item, ...]:
    """Each item comes with its file, if it has one, so that a clash can name both sides."""
    seen: dict[str, tuple[_Item, object]] = {}
    for item, file in found:
        origin = file or "Python code"
        if item.name in seen:
            raise ConfigError(f"two {kind}s are named {item.name!r}: in {seen[item.name][1]} and in {origin}")
        seen[item.name] = item, origin
    return tuple(seen[name][0] for name in sorted(seen))
