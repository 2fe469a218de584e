"""Shows a text file with plain newlines and no byte order mark, and puts changes back in the file's own form."""

import codecs
from dataclasses import dataclass, replace
from typing import Self

from turnfleet_tools.context import ToolError

LEGACY_ENCODING = "windows-1252"

_MARKS = {  # UTF-32 first: its little-endian mark begins with that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


@dataclass(frozen=True, slots=True)
class Text:
    """`Text.decode(data).encode()` is `data`, even if the encoding was guessed wrongly."""

    raw: str
    """With the line endings as they are in the file."""
    encoding: str = "utf-8"
    mark: bytes = b""

    @classmethod
    def decode(cls, data: bytes) -> Self | None:
        """None for a binary file."""
        for mark, encoding in _MARKS.items():
            if data.startswith(mark):
                try:
                    return cls(data[len(mark) :].decode(encoding, _lossless(encoding)), encoding, mark)
                except UnicodeDecodeError:
                    return None
        if b"\0" in data[:8192]:
            return None
        try:
            return cls(data.decode())
        except UnicodeDecodeError:
            return cls(data.decode(LEGACY_ENCODING, _lossless(LEGACY_ENCODING)), LEGACY_ENCODING)

    def encode(self) -> bytes:
        try:
            return self.mark + self.raw.encode(self.encoding, _lossless(self.encoding))
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file is in {self.encoding}, which has no {error.object[error.start]!r}. "
                "Leave that out, or convert the file first, with iconv."
            ) from None

    @property
    def newline(self) -> str:
        """The commonest line ending. A lone CR is one only in a file that has no other."""
        if "\n" not in self.raw:
            return "\r" if "\r" in self.raw else "\n"
        return "\r\n" if 2 * self.raw.count("\r\n") > self.raw.count("\n") else "\n"

    @property
    def plain(self) -> str:
        return self.raw.replace("\r\n" if "\n" in self.raw else "\r", "\n")

    def rewritten(self, content: str) -> Self:
        if self.mark:
            content = content.removeprefix("\ufeff")
        newline = self.newline
        return replace(self, raw=content if newline == "\n" else plain_newlines(content).replace("\n", newline))

    def replaced(self, old: str, new: str) -> Self:
        """With `new` for each `old` in `plain`. All other lines keep their endings, even in a file that mixes them."""
        pieces, start = [], 0
        for kept in self.plain.split(old):
            end = _after(self.raw, start, len(kept))
            pieces.append(self.raw[start:end])
            start = _after(self.raw, end, len(old))
        return replace(self, raw=new.replace("\n", self.newline).join(pieces))


def _after(raw: str, position: int, characters: int) -> int:
    """The position so many characters further on, if CRLF counts as one."""
    while characters:
        end = position + characters
        end += raw.startswith("\r\n", end - 1)
        characters -= end - position - raw.count("\r\n", position, end)
        position = end
    return position


def plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n")


def _lossless(encoding: str) -> str:
    return "surrogatepass" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
