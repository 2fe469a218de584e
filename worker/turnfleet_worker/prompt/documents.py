"""Reads text files, and Markdown with optional YAML front matter. Errors give the cause; callers name the file."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from turnfleet_broker.errors import ConfigError

if TYPE_CHECKING:
    import yaml

MAX_DOCUMENT_CHARACTERS = 200_000

_OPENING = re.compile(r"\s*-{3,}[^\S\n]*$", re.MULTILINE)
_CLOSING = re.compile(r"^(?:-{3,}|\.{3})[^\S\n]*$", re.MULTILINE)
# A key with its value, which may run on over indented lines, unless they look like keys themselves.
_ENTRY = re.compile(r"^([\w-]+):[ \t]+(\S.*(?:\n[ \t]+(?![a-z_-]+:\s)\S.*)*)", re.MULTILINE)
# Brackets keep their commas and spaces: "Bash(git add:*)" is one name.
_LISTED_NAME = re.compile(r"(?:\([^()]*\)|[^\s,])+")

_Value = str | list[str] | None
"""None stands for anything more deeply nested, which is fine as long as nobody asks for it."""


class NotText(ConfigError):
    """The file is binary, or in another encoding."""


@dataclass(frozen=True)
class Document:
    fields: Mapping[str, _Value]
    """Keys are in lower case, with '-' for '_'. Values stay as written, so `2024` and `no` are text."""
    body: str

    def text(self, key: str) -> str | None:
        value = self.fields.get(key, "")
        if not isinstance(value, str):
            raise ConfigError(f"{key} must be text; put it in quotes")
        return value.strip() or None

    def names(self, key: str) -> list[str] | None:
        """From a list, or from text with commas or spaces."""
        if key not in self.fields:
            return None
        value = self.fields[key]
        if value is None:
            raise ConfigError(f"{key} must be a list of names")
        return _LISTED_NAME.findall(value if isinstance(value, str) else " ".join(value))


def read_text(path: Path, limit: int = MAX_DOCUMENT_CHARACTERS) -> str:
    if not path.is_file():  # Opening a pipe would block.
        raise ConfigError("it is not a regular file")
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except UnicodeDecodeError:
        raise NotText("it is not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        raise NotText("it holds NUL bytes; save it as UTF-8 text")
    if len(text) > limit:
        raise ConfigError(f"it has over {limit:,} characters")
    return text


def read_document(path: Path) -> Document:
    text = read_text(path)
    opening = _OPENING.match(text)
    if not opening:
        return Document({}, text.strip())
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise ConfigError("the front matter has no closing '---' line")
    # With its line breaks kept, the lines that an error names are those of the file.
    front_matter = "\n" * opening[0].count("\n") + text[opening.end() : closing.start()]
    return Document(_fields(front_matter), text[closing.end() :].strip())


def _fields(front_matter: str) -> dict[str, _Value]:
    import yaml

    front_matter = front_matter.replace("\N{NO-BREAK SPACE}", " ")  # What is pasted from a web page has them.
    try:
        root = _parse(front_matter)
    except ConfigError:
        root = _parse(_ENTRY.sub(_quote_if_needed, front_matter))
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise ConfigError("the front matter must be lines of 'key: value'")
    fields: dict[str, _Value] = {}
    for key_node, node in root.value:
        if not isinstance(key_node, yaml.ScalarNode) or node.tag.endswith(":null"):
            continue
        key = key_node.value.lower().replace("_", "-")
        if key in fields:
            raise ConfigError(f"line {key_node.start_mark.line + 1}: {key} is given twice")
        fields[key] = _value(node)
    return fields


def _parse(source: str) -> "yaml.Node | None":
    """Only as far as nodes: no tag is acted on, and no alias is expanded."""
    import yaml

    try:
        root: yaml.Node | None = yaml.compose(source, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        where = f"line {mark.line + 1}: " if mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise ConfigError(f"{where}the front matter is not valid YAML: {cause}") from None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"the front matter is not valid YAML: {cause}") from None
    return root


def _quote_if_needed(entry: re.Match[str]) -> str:
    """People write `description: Use when: asked` and `argument-hint: [id] [reason]`, which YAML refuses."""
    key, value = entry.groups()
    if value[0] in "\"'{|>&#" or (value[0] == "[" and value.count("[") != value.count("]")):
        return entry[0]  # It is meant as YAML, so a mistake in it is reported.
    try:
        _parse(entry[0])
    except ConfigError:
        return f"{key}: {json.dumps(' '.join(value.split()), ensure_ascii=False)}" + "\n" * value.count("\n")
    return entry[0]


def _value(node: "yaml.Node") -> _Value:
    import yaml

    if isinstance(node, yaml.ScalarNode):
        return str(node.value)
    if isinstance(node, yaml.SequenceNode) and all(isinstance(item, yaml.ScalarNode) for item in node.value):
        return [item.value for item in node.value]
    return None
