"""Skills in the Agent Skills format: a folder with a SKILL.md and further files.

As the format advises those who load it, a name need not be in lower case or match its folder's.
"""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType

from turnfleet_broker.content import clean_text, is_clean_text
from turnfleet_broker.errors import ConfigError
from turnfleet_worker.prompt.documents import NotText, read_document, read_text
from turnfleet_worker.prompt.sources import (
    Location,
    blaming,
    check_inside,
    check_name,
    load_named,
    real_path,
    visible_entries,
)

MAX_DESCRIPTION_CHARACTERS = 1024  # The format's limit.
MAX_FILE_CHARACTERS = 1_000_000
MAX_SKILL_CHARACTERS = 10_000_000
MAX_ENTRIES = 1000

_GENERATED_FOLDERS = {"__pycache__", "node_modules"}
_TEXT_SUFFIXES = {".md", ".txt"}

log = logging.getLogger("turnfleet")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    """What it does and when to use it, on one line. It is all that the model sees until it loads the skill."""
    body: str = field(repr=False)
    files: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """Further text files, by relative POSIX path."""

    def __post_init__(self) -> None:
        check_name("skill", self.name)
        with blaming(f"skill {self.name!r}"):
            self._check()
        object.__setattr__(self, "description", " ".join(self.description.split()))
        object.__setattr__(self, "files", MappingProxyType(dict(sorted(self.files.items()))))

    def _check(self) -> None:
        if not is_clean_text(self.description) or not self.description.strip():
            raise ConfigError("it needs a description, as text, of what it does and when to use it")
        if (length := len(self.description.strip())) > MAX_DESCRIPTION_CHARACTERS:
            raise ConfigError(f"its description has {length:,} characters; the limit is {MAX_DESCRIPTION_CHARACTERS:,}")
        if not is_clean_text(self.body):
            raise ConfigError("body must be text, without NUL characters or lone surrogates")
        if not isinstance(self.files, Mapping):
            raise ConfigError(f"files must map paths to text, not be a {type(self.files).__name__}")
        for path, text in self.files.items():
            if not is_clean_text(path) or {"", ".", ".."} & set(path.split("/")):
                raise ConfigError(f"{path!r} is not a relative path such as 'references/forms.md'")
            if not is_clean_text(text):
                raise ConfigError(f"file {path!r} must be text, without NUL characters or lone surrogates")


def load_skills(*sources: Location | Skill) -> tuple[Skill, ...]:
    """A path is a skill's folder, its SKILL.md, or a folder of skills' folders."""
    return load_named(
        Skill,
        sources,
        find=find_skill_files,
        read=_read_skill,
        expected="a Skill or a path",
        expected_at_path="a SKILL.md, a folder with one, or a folder of such folders",
    )


def find_skill_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if _is_skill_file(path) else []
    entries = visible_entries(path)
    if own := list(filter(_is_skill_file, entries)):
        return own
    files: list[Path] = []
    for folder in filter(Path.is_dir, entries):
        inner = list(filter(_is_skill_file, visible_entries(folder)))
        if not inner and folder.name not in _GENERATED_FOLDERS:
            log.warning("a folder among the skills has no SKILL.md", extra={"folder": clean_text(str(folder))})
        files += inner
    return files


def _is_skill_file(path: Path) -> bool:
    return path.name.lower() == "skill.md"  # What loads on a Mac should load on Linux.


def _read_skill(file: Path) -> Skill:
    with blaming(file):
        check_inside(file, file.parent)
        document = read_document(file)
        if not document.fields:
            raise ConfigError("it must begin with front matter: a name and a description between '---' lines")
    further = _read_further_files(file)
    with blaming(file):
        name = document.text("name") or real_path(file.parent).name
        return Skill(name, document.text("description") or "", document.body, further)


def _read_further_files(skill_file: Path) -> dict[str, str]:
    folder = skill_file.parent
    files: dict[str, str] = {}
    characters = 0
    for count, path in enumerate(_walk(folder, (real_path(folder),)), 1):
        if count > MAX_ENTRIES:
            raise ConfigError(f"{folder}: the skill has over {MAX_ENTRIES:,} files and folders")
        if path != skill_file and (text := _text_of(path)) is not None:
            files[path.relative_to(folder).as_posix()] = text
            characters += len(text)
        if characters > MAX_SKILL_CHARACTERS:
            raise ConfigError(f"{folder}: the skill's files have over {MAX_SKILL_CHARACTERS:,} characters")
    return files


def _walk(folder: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    """Follows links that stay inside, since a mounted ConfigMap is made of them."""
    for entry in visible_entries(folder):
        if entry.name in _GENERATED_FOLDERS:
            continue
        with blaming(entry):
            check_inside(entry, ancestors[0])
            descend = entry.is_dir() and real_path(entry) not in ancestors
        yield entry
        if descend:
            yield from _walk(entry, (*ancestors, real_path(entry)))


def _text_of(path: Path) -> str | None:
    with blaming(path):
        try:
            return None if path.is_dir() else read_text(path, MAX_FILE_CHARACTERS)
        except NotText:
            if path.suffix.lower() in _TEXT_SUFFIXES:  # Not binary but badly saved, and the skill would miss it.
                raise
            return None
