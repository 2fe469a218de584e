"""`read`, `edit` and `write` for the model, and `put_file` and `get_file` for the `Client`."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from turnfleet_broker.errors import InvalidRequest
from turnfleet_broker.media import MAX_IMAGE_BYTES
from turnfleet_tools.context import ToolContext, ToolError
from turnfleet_tools.images import fit_image
from turnfleet_tools.results import Image
from turnfleet_tools.workspace import files
from turnfleet_tools.workspace.excerpt import excerpt
from turnfleet_tools.workspace.folders import Folders
from turnfleet_tools.workspace.paths import locate
from turnfleet_tools.workspace.pdf import pdf_text
from turnfleet_tools.workspace.seen import Seen, digest
from turnfleet_tools.workspace.text import LEGACY_ENCODING, Text, plain_newlines

Positive = Annotated[int, Meta(ge=1)]

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_MAX_REPLACEMENTS = 100_000


class FileTools:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders

    async def read(
        self, ctx: ToolContext, path: str, offset: Positive = 1, limit: Positive = 2000, force: bool = False
    ) -> str | list[Image | str]:
        """Read a text file, an image, or the text of a PDF. Each line comes after its number and a tab.

        Args:
            path: Relative to the workspace.
            offset: The first line to show.
            limit: The most lines to show.
            force: Show the content even if it is unchanged since you last read it.
        """
        path, data = await asyncio.to_thread(_load, await self._folders.of(ctx), path)
        seen, version, lines = Seen(ctx), await asyncio.to_thread(digest, data), f"{offset}+{limit}"
        ctx.touch(path)
        if not force and seen.was_shown(path, version, lines):
            seen.note(path, version, lines)
            return "[Unchanged since you last read it. If you no longer have the content, read it with force=true.]"
        shown: str | list[Image | str]
        if path.lower().endswith(_IMAGE_SUFFIXES):
            shown = await asyncio.to_thread(_picture, path, data)
        else:
            if data.startswith(b"%PDF-"):
                shown = await asyncio.to_thread(excerpt, await pdf_text(path, data), offset, limit)
            else:
                shown = await asyncio.to_thread(_lines, path, data, offset, limit)
            ctx.keep_in_view(path, shown)
        seen.note(path, version, lines)
        return shown

    async def edit(self, ctx: ToolContext, path: str, old: str, new: str, replace_all: bool = False) -> str:
        """Replace text in a file that you have read. Its line endings and encoding are kept for you.

        Args:
            path: Relative to the workspace.
            old: The exact text, with its indentation and without line numbers. It must occur just once.
            new: What to put in its place.
            replace_all: Replace every occurrence.
        """
        old, new = plain_newlines(old), plain_newlines(new)
        if not old or old == new:
            raise ToolError("`old` must not be empty, nor the same as `new`. To make a file, use write.")

        def change(data: bytes | None) -> tuple[Text, int]:
            if data is None:
                raise ToolError(f"{path} does not exist. To make a file, use write.")
            text = _text(path, data)
            plain = text.plain
            count, first = plain.count(old), plain.find(old)
            if not count:
                raise ToolError(f"`old` does not occur in {path}. Check its tabs and spaces against the file.")
            if not replace_all and plain.find(old, first + 1) >= 0:
                raise ToolError(f"`old` occurs more than once in {path}. Give more of the text, or set replace_all.")
            if count > _MAX_REPLACEMENTS:
                raise ToolError(f"`old` occurs {count:,} times in {path}, which is too many. Use bash.")
            files.check_size(path, len(plain) + count * (len(new) - len(old)))
            return text.replaced(old, new), plain.count("\n", 0, first) + 1

        line = await self._change(ctx, path, change)
        return f"Edited {path}, {'from' if replace_all else 'at'} line {line}."

    async def write(self, ctx: ToolContext, path: str, content: str) -> str:
        """Make a file, with the folders above it, or replace one that you have read. For a small change, use edit.

        Args:
            path: Relative to the workspace.
            content: The whole text.
        """

        def change(data: bytes | None) -> tuple[Text, int]:
            return (Text.decode(data or b"") or Text("")).rewritten(content), 1

        await self._change(ctx, path, change, make_folders=True)
        return f"Wrote {path}."

    async def put_file(self, ctx: ToolContext, path: str, data: bytes) -> None:
        def put(workspace: Path) -> None:
            with locate(workspace, path, make_folders=True) as entry:
                files.store(entry, data, files.status_of(entry))

        await asyncio.to_thread(put, await self._folders.of(ctx))

    async def get_file(self, ctx: ToolContext, path: str) -> bytes:
        _, data = await asyncio.to_thread(_load, await self._folders.of(ctx), path)
        return data

    async def _change(
        self,
        ctx: ToolContext,
        path: str,
        change: Callable[[bytes | None], tuple[Text, int]],
        make_folders: bool = False,
    ) -> int:
        """`change` gives the new text and its first changed line, which is returned."""
        seen = Seen(ctx)

        def apply(workspace: Path) -> tuple[str, str, int, str]:
            with locate(workspace, path, make_folders=make_folders) as entry:
                file = files.load(entry) if files.status_of(entry) else None
                if file:
                    seen.check_current(entry.path, digest(file.data))
                text, line = change(file.data if file else None)
                files.store(entry, data := text.encode(), file.status if file else None)
            return entry.path, digest(data), line, excerpt(text.plain, max(1, line - 30), 200)

        found, version, line, view = await asyncio.to_thread(apply, await self._folders.of(ctx))
        seen.note(found, version)
        ctx.touch(found)
        ctx.keep_in_view(found, view)  # or a stale text would be restored
        return line


def _load(workspace: Path, path: str) -> tuple[str, bytes]:
    with locate(workspace, path) as entry:
        return entry.path, files.load(entry).data


def _text(path: str, data: bytes) -> Text:
    if text := Text.decode(data):
        return text
    raise ToolError(f"{path} is a binary file of {len(data):,} bytes. Use bash for it.")


def _lines(path: str, data: bytes, offset: int, limit: int) -> str:
    text = _text(path, data)
    remark = f"\n[Not UTF-8, so it is read as {LEGACY_ENCODING}.]" if text.encoding == LEGACY_ENCODING else ""
    return excerpt(text.plain, offset, limit) + remark


def _picture(path: str, data: bytes) -> list[Image | str]:
    """Scaled here, in a thread, so that the event loop is left a small one."""
    try:
        fitted = fit_image(data, MAX_IMAGE_BYTES)
    except InvalidRequest as error:
        raise ToolError(f"{path} cannot be shown: {error}.") from None
    return [Image(fitted.data), fitted.remark]
