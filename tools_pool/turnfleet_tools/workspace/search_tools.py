"""`glob` and `grep`. ripgrep runs in the sandbox too, since a link could be swapped in under it as it walks."""

import asyncio
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from turnfleet_tools.context import ToolContext, ToolError
from turnfleet_tools.workspace.excerpt import MAX_RESULT_BYTES
from turnfleet_tools.workspace.files import status_of
from turnfleet_tools.workspace.folders import Folders
from turnfleet_tools.workspace.output import Output
from turnfleet_tools.workspace.paths import MOUNT_POINT, locate
from turnfleet_tools.workspace.process import Enough
from turnfleet_tools.workspace.sandbox import Launcher
from turnfleet_tools.workspace.text import LEGACY_ENCODING

SEARCH_SECONDS = 60

_COMMON = ("--no-config", "--hidden", "--no-require-git", "--no-messages")
_LINES = ("--line-number", "--no-context-separator", "--max-columns=500", "--max-columns-preview")
# A byte that continues no sequence, or one that begins a sequence which ends too soon.
_NOT_UTF8 = r"(?-u)(^|[\x00-\x7F])[\x80-\xBF]|([\xC0-\xFF]|[\xE0-\xFF][\x80-\xBF])([^\x80-\xBF]|$)"
_MORE = "[There is more. Narrow the search to see it.]"


class SearchTools:
    def __init__(self, folders: Folders, launcher: Callable[[ToolContext], Launcher]) -> None:
        self._folders, self._launcher = folders, launcher

    async def glob(self, ctx: ToolContext, pattern: str, path: str = ".") -> str:
        """List the files whose names match a pattern.

        Args:
            pattern: Such as `*.py`, which matches at any depth, or `src/**/test_*.{js,ts}`.
            path: The folder to look in.
        """
        found, more = await self._ripgrep(ctx, ["--files"], path, pattern)
        return _listing(found, more) or "No files match."

    async def grep(
        self,
        ctx: ToolContext,
        pattern: str,
        path: str = ".",
        glob: str | None = None,
        output: Literal["lines", "files", "counts"] = "lines",
        ignore_case: bool = False,
        context: Annotated[int, Meta(ge=0, le=50)] = 0,
    ) -> str:
        """Search the content of files, with ripgrep. Binary files, and those that git ignores, are skipped.

        Args:
            pattern: A regular expression, matched within each line.
            path: The file or folder to search.
            glob: Search only the files that match this, such as `*.py`.
            output: The matching lines, the files that have any, or how many each file has.
            ignore_case: Whether upper and lower case count as the same.
            context: How many lines to show before and after each match.
        """
        forms = {
            "lines": ["--null", *_LINES, f"--context={context}"],
            "files": ["--files-with-matches"],
            "counts": ["--null", "--count"],
        }
        options = ["--crlf", "--with-filename", *forms[output], *["--ignore-case"] * ignore_case, "--regexp", pattern]
        found, more = await self._ripgrep(ctx, options, path, glob)
        if not (pattern.isascii() or more):  # such a pattern has other bytes in the files that are not UTF-8
            legacy, more = await self._in_legacy_files(ctx, options, path, glob)
            known = set(map(_place, found))
            found += [line for line in legacy if _place(line) not in known]
        return _listing(found, more) or "No matches."

    async def _in_legacy_files(
        self, ctx: ToolContext, options: list[str], path: str, glob: str | None
    ) -> tuple[list[bytes], bool]:
        """In those alone: in UTF-8, the bytes of one letter would be taken for others."""
        listed, more_files = await self._ripgrep(ctx, ["--files-with-matches", "--regexp", _NOT_UTF8], path, glob)
        # The rest of a name with a newline in it must not become an option.
        files = [name.decode(errors="surrogateescape") for name in listed if name.startswith(b"./")]
        if not files:
            return [], False
        found, more = await self._run(
            ctx, await self._folders.of(ctx), [*options, f"--encoding={LEGACY_ENCODING}", *files]
        )
        return found, more or more_files

    async def _ripgrep(
        self, ctx: ToolContext, options: list[str], path: str, glob: str | None
    ) -> tuple[list[bytes], bool]:
        workspace = await self._folders.of(ctx)
        path = await asyncio.to_thread(_searchable, workspace, path)
        target = path if path == "." else f"./{path}"  # a file may be named -
        return await self._run(ctx, workspace, [*options, *_filter(glob, path), "--glob=!.git", target])

    async def _run(self, ctx: ToolContext, workspace: Path, arguments: list[str]) -> tuple[list[bytes], bool]:
        """The lines that ripgrep printed, and whether it had more."""
        launcher = self._launcher(ctx)
        argv = [launcher.ripgrep, *_COMMON, *arguments]
        printed, errors = bytearray(), Output()

        def collect(chunk: bytes) -> None:
            printed.extend(chunk)
            if len(printed) > MAX_RESULT_BYTES:
                raise Enough

        try:
            status = await launcher.program(argv, workspace, read_only=True).run(SEARCH_SECONDS, collect, errors.add)
        except TimeoutError:
            raise ToolError(f"The search was stopped after {SEARCH_SECONDS} s. Narrow it.") from None
        more = len(printed) > MAX_RESULT_BYTES
        # Status 2 without a word means only that some file could not be read.
        if status and not printed and (errors.text() or status > 2):
            raise ToolError(errors.text(2000).strip() or f"ripgrep ended with status {status}.")
        return bytes(printed[:MAX_RESULT_BYTES]).split(b"\n")[:-1], more


def _searchable(workspace: Path, path: str) -> str:
    with locate(workspace, path) as entry:
        if not (status := status_of(entry)):
            raise ToolError(f"{path}: No such file or directory.")
        if not (stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)):
            raise ToolError(f"{path} is neither a regular file nor a folder.")
        return entry.path


def _filter(glob: str | None, folder: str) -> list[str]:
    if not glob:
        return []
    # As a file type where that can be done: a --glob such as * would bring back all that git ignores.
    if re.fullmatch(r"[^/:!][^/:]*", name := glob.removeprefix("**/")):
        return [f"--type-add=wanted:{name}", "--type=wanted"]
    if glob.startswith("!"):
        return [f"--glob={glob}"]
    if glob.startswith(f"{MOUNT_POINT}/"):
        return [f"--glob={glob.removeprefix(MOUNT_POINT)}"]
    above = "" if folder == "." else re.sub(r"([*?\[\]{}\\])", r"\\\1", f"/{folder}")
    return [f"--glob={above}/{glob.removeprefix('./')}"]


def _place(line: bytes) -> tuple[bytes, int]:
    file, _, rest = line.partition(b"\0")
    number = re.match(rb"(\d+)[:-]", rest)
    return file, int(number[1]) if number else 0


def _listing(lines: list[bytes], more: bool) -> str:
    """By file, since ripgrep's threads finish in any order."""
    shown = [_decoded(line.removeprefix(b"./").removesuffix(b"\r")) for line in sorted(lines, key=_place)]
    return "\n".join(shown + [_MORE] * more)


def _decoded(line: bytes) -> str:
    line = line.replace(b"\0", b":", 1)
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode(LEGACY_ENCODING, "replace")
