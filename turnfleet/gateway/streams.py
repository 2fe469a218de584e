"""Requests that last: waiting for a result, server-sent events and downloads."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from typing import Any, Generic, Self, TypeVar

import msgspec
from litestar.response.base import ASGIResponse
from litestar.types import Receive, Scope, Send

from turnfleet.gateway import metrics
from turnfleet.gateway.parts import Parts
from turnfleet.gateway.problems import problem_of

T = TypeVar("T")

MEDIA_TYPE = "text/event-stream"
LINES = "application/jsonl"
KEEP_ALIVE_SECONDS = 15


class Waits:
    """Ends a wait when its time is up, its caller has gone or the gateway drains. The turn goes on regardless."""

    def __init__(self) -> None:
        self._timeouts: set[asyncio.Timeout] = set()
        self._draining = False

    def end_all(self) -> None:
        self._draining = True
        for timeout in self._timeouts:
            _expire(timeout)

    @asynccontextmanager
    async def up_to(
        self, seconds: float | None, receive: Receive, keep_alive: Callable[[], Awaitable[None]] | None = None
    ) -> AsyncIterator[None]:
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self._draining else seconds) as timeout:
                self._timeouts.add(timeout)
                watcher = asyncio.create_task(_watch(receive, keep_alive, timeout))
                try:
                    yield
                finally:
                    self._timeouts.remove(timeout)
                    watcher.cancel()


async def _watch(receive: Receive, keep_alive: Callable[[], Awaitable[None]] | None, timeout: asyncio.Timeout) -> None:
    with suppress(Exception):  # which is how both say that the caller has gone
        while True:
            try:
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    await receive()
            except TimeoutError:
                if keep_alive:
                    await keep_alive()
    _expire(timeout)


def _expire(timeout: asyncio.Timeout) -> None:
    if not timeout.expired():
        timeout.reschedule(0)


class EventStream(ASGIResponse, Generic[T]):
    """Takes an item only once the last has been written, so a slow reader's backlog stays in Redis."""

    _should_set_content_length = False

    def __init__(
        self,
        items: AsyncGenerator[T],
        as_frame: Callable[[T], bytes],
        *,
        seconds: float | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(media_type=MEDIA_TYPE, headers={"x-accel-buffering": "no", **(headers or {})})
        self._items, self._as_frame, self._seconds = items, as_frame, seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        write, waits = partial(_write, send), Parts.of(scope).waits
        await self.start_response(send)
        with metrics.STREAMS.track_inprogress():
            async with waits.up_to(self._seconds, receive, lambda: write(b": keep-alive\n\n")), aclosing(self._items):
                await write(b"retry: 1000\n\n")
                try:
                    async for item in self._items:
                        await write(self._as_frame(item))
                except Exception as error:
                    await write(frame("problem", problem_of(error)))
        await _write(send, b"", more=False)


class Lines(ASGIResponse):
    """A download. One that is cut short ends in a broken connection, so that it cannot pass for whole."""

    _should_set_content_length = False

    def __init__(self, first: bytes, rest: AsyncGenerator[bytes]) -> None:
        super().__init__(media_type=LINES)
        self._first, self._rest = first, rest

    @classmethod
    async def of(cls, lines: AsyncGenerator[bytes]) -> Self:
        """Waits for the first, so that an early error still gets its status."""
        return cls(await anext(lines, b""), lines)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.start_response(send)
        async with aclosing(self._rest), Parts.of(scope).waits.up_to(None, receive):
            await _write(send, self._first)
            async for line in self._rest:
                await _write(send, line)
            await _write(send, b"", more=False)


def _write(send: Send, chunk: bytes, more: bool = True) -> Awaitable[None]:
    return send({"type": "http.response.body", "body": chunk, "more_body": more})


def frame(name: str, data: Any, id: str = "") -> bytes:
    """JSON has no line break in it, so no text can pose as a field."""
    head = f"id: {id}\nevent: {name}" if id else f"event: {name}"
    return b"%b\ndata: %b\n\n" % (head.encode(), msgspec.json.encode(data))
