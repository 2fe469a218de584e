"""One connection that any number of tasks share."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from redis import exceptions
from redis.asyncio.connection import Connection

from turnfleet_broker.connection.commands import Command, Waiters, join, pack, size_of
from turnfleet_broker.connection.wire import Wire

_MAX_PATIENCE = 60
_MAX_BATCH_BYTES = 1 << 20
_FULL_BATCH = 32
_MAX_UNDER_WAY = 4


async def within(seconds: float, answer: Awaitable[Any]) -> Any:
    """For a caller who cannot wait as long as a stalled link does."""
    try:
        async with asyncio.timeout(seconds):
            return await answer
    except TimeoutError:
        raise NoAnswer(f"no answer within {seconds:.3g} s") from None


class NoAnswer(exceptions.ConnectionError):
    """The socket is half-open, or the server or this process is only slow."""


class NotReplicated(exceptions.ConnectionError):
    """Too few replicas confirmed. The server may be a primary that has been cut off."""


class Link:
    """Commands that come while a batch is under way go out together as the next one.

    A full batch does not wait for that, so that Redis and this process work at the same time.
    Callers only get futures, so one who gives up can neither leave a reply behind nor get another's.
    With `replicas`, each batch ends in WAIT, and counts only if that many confirm it.
    """

    def __init__(self, connect: Callable[[], Connection], patience: float, replicas: int = 0) -> None:
        self._connect = connect
        self._least_patience = self._patience = patience
        self._replicas = replicas
        self.barrier = b""
        """A write for WAIT to wait for: it covers only its own connection, and a repeated script writes nothing."""
        self.stalled = False
        """The last batch got no answer, so the next may be waited for much longer."""
        self._loop = asyncio.get_running_loop()
        self._wire: Wire | None = None
        self._queue: list[tuple[Command, asyncio.Future[Any]]] = []
        self._under_way: deque[list[Waiters]] = deque()
        self._replies: list[Any] = []
        self._deadline: asyncio.TimerHandle | None = None

    def call(self, command: Command) -> asyncio.Future[Any]:
        future = self._loop.create_future()
        self._queue.append((command, future))
        if len(self._queue) == 1 and not self._under_way:
            self._loop.call_soon(self._send)
        elif len(self._queue) >= _FULL_BATCH and len(self._under_way) < _MAX_UNDER_WAY:
            self._send()
        return future

    def abandon(self) -> None:
        """Fail every call that has not been answered, and hang up."""
        self._under_way.append([future for _, future in self._queue])
        self._queue = []
        self._fail(exceptions.ConnectionError("the connection was closed"))

    async def close(self) -> None:
        wire = self._wire
        self.abandon()
        if wire:
            await asyncio.wait([wire.close()])

    def _send(self) -> None:
        if not self._queue:
            return
        count = size = 0
        while count < len(self._queue) and size <= _MAX_BATCH_BYTES:
            count, size = count + 1, size + size_of(self._queue[count][0])
        commands, waiters = join(self._queue[:count])
        self._under_way.append(waiters)
        del self._queue[:count]
        if self._replicas:
            commands += self.barrier, pack("WAIT", self._replicas, int(self._least_patience * 500))
        self._deadline = self._deadline or self._loop.call_later(self._patience, self._give_up)
        self._wire = self._wire or Wire(self._connect(), self._hear, self._fail)
        self._wire.write(b"".join(commands))

    def _hear(self, reply: Any) -> None:
        # After READONLY, connect anew: the name may point at another server by now.
        if isinstance(reply, exceptions.ConnectionError | exceptions.ReadOnlyError):
            raise reply
        if not self._under_way:
            raise exceptions.ConnectionError(f"the server spoke unasked: {reply!r:.80}")
        self._replies.append(reply)
        if len(self._replies) < len(self._under_way[0]) + 2 * bool(self._replicas):
            return
        if self._replicas:
            self._check_replicated(*self._replies[-2:])
        self._patience, self.stalled = self._least_patience, False
        self._settle(self._replies)

    def _check_replicated(self, written: Any, confirmed: Any) -> None:
        if isinstance(written, Exception):
            raise written
        if isinstance(confirmed, exceptions.NoPermissionError):
            raise confirmed
        if isinstance(confirmed, Exception):  # it has just been demoted
            raise NotReplicated(str(confirmed))
        if confirmed < self._replicas:
            raise NotReplicated(f"{confirmed} of {self._replicas} replicas confirmed the write")

    def _give_up(self) -> None:
        self._fail(NoAnswer(f"no answer within {self._patience:g} s"))
        self._patience, self.stalled = min(2 * self._patience, _MAX_PATIENCE), True

    def _fail(self, error: Exception) -> None:
        if self._wire:
            self._wire.close()
            self._wire = None
        error = error if isinstance(error, exceptions.RedisError) else exceptions.ConnectionError(repr(error))
        while self._under_way:
            self._settle([error] * len(self._under_way[0]))

    def _settle(self, replies: list[Any]) -> None:
        for waiters, reply in zip(self._under_way.popleft(), replies, strict=False):
            if isinstance(waiters, list):
                for index, future in enumerate(waiters):
                    _answer(future, reply if isinstance(reply, Exception) else reply[index])
            else:
                _answer(waiters, reply)
        self._replies = []
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self._loop.call_later(self._patience, self._give_up) if self._under_way else None
        if self._queue and not self._under_way:  # not at once: those who have just been answered may join it
            self._loop.call_soon(self._send)


def _answer(future: asyncio.Future[Any], reply: Any) -> None:
    if not future.done():
        (future.set_exception if isinstance(reply, Exception) else future.set_result)(reply)
