"""What the loaders of skills, commands and plugins share: paths, names and the wording of errors."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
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


def load_named(
    kind: type[_Item],
    sources: Iterable[object],
    *,
    find: Callable[[Path], list[Path]],
    read: Callable[[Path], _Item],
    expected: str,
    expected_at_path: str,
) -> tuple[_Item, ...]:
    """Each source is an item, or a path at which to `find` the files of some. They are returned sorted by name."""
    found: list[tuple[_Item, Path | str]] = []
    for source in sources:
        if isinstance(source, kind):
            found.append((source, "Python code"))
        elif files := find(path := existing_path(source, expected)):
            found += [(read(file), file) for file in files]
        else:
            raise ConfigError(f"{path}: expected {expected_at_path}")
    found.sort(key=lambda each: each[0].name)
    for (one, here), (other, there) in pairwise(found):
        if one.name == other.name:
            raise ConfigError(f"two {kind.__name__.lower()}s are named {one.name!r}: in {here} and in {there}")
    return tuple(item for item, _ in found)
