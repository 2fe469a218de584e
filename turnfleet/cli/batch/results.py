"""The file of results: a line for each turn that has ended, only ever added to."""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct, structs

from turnfleet.cli.terminal import json_line
from turnfleet_broker.errors import InvalidRequest
from turnfleet_broker.results import Result

_OPENING = b'{"line": '


class Sent(Struct, frozen=True):
    """An entry's turn."""

    line: int
    id: str | int | None
    conversation: str
    turn: str
    batch: str
    entry: str
    """The entry's digest, and the how-manieth with that digest it is."""


class Ended(Sent, frozen=True):
    """As much of a line of results as a later run needs."""

    status: str
    cost_usd: float | None


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._whole_bytes, self._lacks_newline = 0, False

    def earlier(self) -> Iterator[Ended]:
        """What earlier runs wrote, without a last line that was cut short. Any other file is refused."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                text = line.removeprefix(codecs.BOM_UTF8).strip()
                try:
                    yield from [msgspec.json.decode(text, type=Ended)] if text else []
                except (msgspec.DecodeError, UnicodeError):
                    if _is_torn(line):
                        return
                    raise InvalidRequest(
                        f"line {number} of {self.path} is not a batch's result, so the file is left alone; "
                        "name another with --out"
                    ) from None
                self._whole_bytes, self._lacks_newline = self._whole_bytes + len(line), not line.endswith(b"\n")

    @contextmanager
    def appending(self) -> Iterator[BinaryIO]:
        """After `earlier` has been read to its end."""
        with self.path.open("ab") as file:
            file.truncate(self._whole_bytes)
            file.write(b"\n" * self._lacks_newline)
            try:
                yield file
            finally:
                file.flush()
                os.fsync(file.fileno())


def write(file: BinaryIO, sent: Sent, result: Result) -> Ended:
    fields = {"line": sent.line, "id": sent.id} | structs.asdict(result) | structs.asdict(sent)
    file.write(f"{json_line(fields)}\n".encode())
    file.flush()
    return msgspec.convert(fields, Ended)


def _is_torn(line: bytes) -> bool:
    written = line.rstrip(b"\0")  # a power cut may leave zeros
    return not line.endswith(b"\n") and _OPENING.startswith(written[: len(_OPENING)])
