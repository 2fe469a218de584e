"""What is kept, and what is streamed, of output that may be endless."""

import asyncio
import codecs
from collections.abc import Callable

from turnfleet_tools.workspace.excerpt import MAX_RESULT_BYTES

_PROGRESS_SECONDS = 0.25
_PROGRESS_BYTES = 4000
_ALL_PROGRESS_CHARACTERS = 2**20


class Output:
    """The head and the tail."""

    def __init__(self) -> None:
        self._head = self._tail = b""
        self._size = 0

    def add(self, chunk: bytes) -> None:
        self._head += chunk[: MAX_RESULT_BYTES - len(self._head)]
        self._tail = (self._tail + chunk[-MAX_RESULT_BYTES:])[-MAX_RESULT_BYTES:]
        self._size += len(chunk)

    def text(self, max_bytes: int = MAX_RESULT_BYTES) -> str:
        if self._size <= max_bytes:
            return self._head.decode(errors="replace")
        head = self._head[: max_bytes // 4]  # a verdict comes at the end, so the tail gets more
        tail = self._tail[len(head) - max_bytes :]
        gap = f"[{self._size - max_bytes:,} bytes left out. To see them, send the output to a file.]"
        return f"{head.decode(errors='ignore')}\n{gap}\n{tail.decode(errors='ignore')}"


class Progress:
    """Reports the newest output a few times a second, so that a flood does not reach Redis."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._pending = b""
        self._skipped = False
        self._allowance = _ALL_PROGRESS_CHARACTERS
        self._pause: asyncio.TimerHandle | None = None

    def add(self, chunk: bytes) -> None:
        self._skipped |= len(self._pending) + len(chunk) > _PROGRESS_BYTES
        self._pending = (self._pending + chunk[-_PROGRESS_BYTES:])[-_PROGRESS_BYTES:]
        if not self._pause:
            self._tick()

    def close(self) -> None:
        if self._pause:
            self._pause.cancel()
        self._flush()

    def _tick(self) -> None:
        self._pause = asyncio.get_running_loop().call_later(_PROGRESS_SECONDS, self._tick) if self._pending else None
        self._flush()

    def _flush(self) -> None:
        text = "[...]\n" * self._skipped + self._decoder.decode(self._pending)
        self._pending, self._skipped = b"", False
        if text and self._allowance > 0:
            self._allowance -= len(text)
            self._report(text if self._allowance > 0 else "\n[No more output is streamed.]\n")
