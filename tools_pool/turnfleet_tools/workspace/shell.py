"""What a shell command's syntax tree says about it. Whatever is not understood gets the cautious answer."""

import functools
import re
import shlex
from typing import TYPE_CHECKING

from turnfleet_tools.workspace.programs import only_reads

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_MAX_CHARACTERS = 10_000
# The grammar splits words at these, and bash does not.
_DISPUTED = re.compile(r"\\\n|[^\S \t\n]|[\x00-\x08\x0e-\x1f\ufeff\u200b\u2060]")
_GROUPS = {"program", "list", "pipeline", "subshell", "negated_command", "redirected_statement"}
_PUNCTUATION = {"&&", "||", "|", "|&", ";", "(", ")", "!"}
_LITERALS = {"command_name", "concatenation", "word", "number", "string", "string_content", "raw_string", '"'}
_HARMLESS_REDIRECT = re.compile(r"\d?>&[12]|(\d|&)?>>? */dev/null|< *(?!/dev/)[\w./-]+")

# For these, status 1 is an answer: nothing found, they differ, it is false.
_ANSWERS_WITH_ONE = re.compile(r"(grep|egrep|fgrep|rg|diff|cmp|test|git (grep|diff))( |$)")


@functools.lru_cache(maxsize=64)
def is_read_only(command: str) -> bool:
    if len(command) > _MAX_CHARACTERS or _DISPUTED.search(command):
        return False
    tree = _parse(command)
    try:
        return not tree.has_error and _reads(tree)
    except (ValueError, RecursionError):  # shlex disagrees about the quotes, or the nesting is absurd
        return False


def is_failure(command: str, status: int) -> bool:
    if status != 1 or len(command) > _MAX_CHARACTERS:
        return status != 0
    tree = _parse(command)
    try:
        return tree.has_error or not _answers_with_one(tree)
    except RecursionError:
        return True


@functools.cache
def _bash() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def _parse(command: str) -> "Node":
    from tree_sitter import Parser

    return Parser(_bash()).parse(command.encode(errors="replace")).root_node


def _source(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _reads(node: "Node") -> bool:
    if node.type in _GROUPS:
        return all(map(_reads, node.children))
    if node.type == "file_redirect":
        return bool(_HARMLESS_REDIRECT.fullmatch(_source(node)))
    if node.type == "command":
        # The grammar can take the next line for more arguments.
        if "\n" in _source(node) or not all(map(_is_literal, node.children)):
            return False
        name, *arguments = words = shlex.split(_source(node))
        return len(words) == node.child_count and only_reads(name, arguments, exact=not _may_expand(node))
    return node.type in _PUNCTUATION


def _is_literal(node: "Node") -> bool:
    if node.type in ("word", "string_content") and re.search(r"`|\$[\w({\[]", _source(node)):
        return False
    is_plain_dollar = node.type == "$" and node.parent is not None and node.parent.type == "string"
    return (node.type in _LITERALS or is_plain_dollar) and all(map(_is_literal, node.children))


def _may_expand(node: "Node") -> bool:
    """A pattern can become any option, if a file has that name."""
    if node.type == "word":
        return bool(re.search(r"[*?\[{]", _source(node)))
    return any(map(_may_expand, node.children))


def _answers_with_one(node: "Node") -> bool:
    """Whether each command that could have given the final status is one for which 1 is no failure."""
    parts = [child for child in node.named_children if child.type != "comment"]
    match node.type:
        case "command":
            words = (_source(part) for part in parts if part.type != "variable_assignment")
            return bool(_ANSWERS_WITH_ONE.match(" ".join(words)))
        case "redirected_statement":
            return _answers_with_one(parts[0])
        case "list" if node.children[1].type == "&&":
            first, last = parts[0], parts[-1]
            return _answers_with_one(last) and (is_read_only(_source(first)) or _answers_with_one(first))
        case "program" | "list" | "pipeline" | "subshell":
            return bool(parts) and _answers_with_one(parts[-1])
    return node.type == "test_command"
