"""The programs that are known only to read, and with which arguments."""

import re
from collections.abc import Callable, Sequence

Check = Callable[[Sequence[str]], bool]

_WITH_ANY_ARGUMENTS = {
    *("basename", "cat", "cd", "cmp", "column", "comm", "cut", "df", "diff", "dirname", "du", "echo", "egrep"),
    *("false", "fgrep", "fold", "grep", "head", "id", "jq", "ls", "md5sum", "nl", "od", "paste", "pwd", "readlink"),
    *("realpath", "rev", "seq", "sha1sum", "sha256sum", "stat", "tac", "tail", "tr", "true", "uname", "wc", "which"),
    "whoami",
}
_GIT_QUERIES = {
    *("blame", "cat-file", "diff", "grep", "log", "ls-files", "ls-tree", "merge-base", "rev-list", "rev-parse"),
    *("shortlog", "show", "show-ref", "status"),
}
_GIT_LISTINGS = {"-a", "-r", "-v", "-vv", "--all", "--list", "--show-current"}
_FIND_ACTIONS = ("-delete", "-exec", "-ok", "-fprint", "-fls")


def only_reads(program: str, arguments: Sequence[str], *, exact: bool) -> bool:
    """`exact` is false if the shell may yet expand the arguments into others."""
    if program in _WITH_ANY_ARGUMENTS:
        return True
    return exact and program in _CHECKS and _CHECKS[program](arguments)


def _without(letters: str, *long_options: str) -> Check:
    """Letters may come in a cluster, and long options may be abbreviated."""

    def is_banned(argument: str) -> bool:
        if argument.startswith("--"):
            name = argument[2:].partition("=")[0]
            return bool(name) and any(option.startswith(name) for option in long_options)
        return argument.startswith("-") and any(letter in argument for letter in letters)

    return lambda arguments: not any(map(is_banned, arguments))


def _git(arguments: Sequence[str]) -> bool:
    match arguments:
        case ["--no-pager", *rest] | ["-C", _, *rest]:
            return _git(rest)
        case ["branch" | "tag" | "remote", *rest]:
            return _GIT_LISTINGS.issuperset(rest)
        case [query, *rest] if query in _GIT_QUERIES:
            return _without("O", "output", "ext-diff", "open-files-in-pager")(rest)
    return False


def _sed(arguments: Sequence[str]) -> bool:
    """Only the printing of a range: sed's language can write files and run commands."""
    match arguments:
        case ["-n", script, *files] if re.fullmatch(r"(\d+|\$)(,(\d+|\$))?p", script):
            return not any(file.startswith("-") for file in files)
    return False


_CHECKS: dict[str, Check] = {
    "file": _without("Cz", "compile", "uncompress"),
    "find": lambda arguments: not any(argument.startswith(_FIND_ACTIONS) for argument in arguments),
    "git": _git,
    "rg": _without("z", "pre", "search-zip", "hostname-bin"),
    "sed": _sed,
    "sort": _without("oT", "output", "compress-program", "temporary-directory"),
    "tree": _without("oR"),
    "uniq": lambda arguments: all(re.fullmatch(r"-[cdiu]+", each) for each in arguments),  # it writes its second file
}
