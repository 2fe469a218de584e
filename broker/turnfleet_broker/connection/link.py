"""One connection that any number of tasks share."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from hiredis import pack_command
from redis import exceptions
from redis.asyncio.connection import Connection

_MAX_PATIENCE = 60
_MAX_BATCH_BYTES = 1 << 20

_Batch = list[tuple[bytes, asyncio.Future[Any]]]


def pack(*words: str | bytes | float) -> bytes:
    command: bytes = pack_command(words)  # type: ignore[arg-type]
    return command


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

    Only the link's own task reads, so a caller who gives up can neither leave a reply behind nor get another's.
    With `replicas`, each batch ends in WAIT, and counts only if that many confirm it.
    """

    def __init__(self, connect: Callable[[], Connection], patience: float, replicas: int = 0) -> None:
        self._connection = connect()
        self._least_patience = self._patience = patience
        self._replicas = replicas
        self.barrier = b""
        """A write for WAIT to wait for: it covers only its own connection, and a repeated script writes nothing."""
        self._loop = asyncio.get_running_loop()
        self._queue: _Batch = []
        self._wanted = asyncio.Event()
        self._task = asyncio.create_task(self._serve())
        self.stalled = False
        """The last batch got no answer, so the next may be waited for much longer."""

    def call(self, command: bytes) -> asyncio.Future[Any]:
        future = self._loop.create_future()
        self._queue.append((command, future))
        self._wanted.set()
        return future

    def abandon(self) -> None:
        """Fail every call that has not been answered, and hang up."""
        self._task.cancel()
        _fail(self._queue, exceptions.ConnectionError("the connection was closed"))

    async def close(self) -> None:
        self.abandon()
        await asyncio.wait([self._task])

    async def _serve(self) -> None:
        batch: _Batch = []
        try:
            while not self._task.cancelling():  # redis-py can turn a cancellation into an error
                await self._wanted.wait()
                batch = self._next_batch()
                try:
                    async with asyncio.timeout(self._patience):
                        replies = await self._exchange([command for command, _ in batch])
                except Exception as error:
                    await self._connection.disconnect(nowait=True)
                    _fail(batch, self._explain(error))
                    continue
                self._patience, self.stalled = self._least_patience, False
                for (_, future), reply in zip(batch, replies, strict=True):
                    if not future.done():
                        (future.set_exception if isinstance(reply, Exception) else future.set_result)(reply)
                batch, replies = [], []  # they may be large, and the link idle for long
        finally:
            _fail(batch, exceptions.ConnectionError("the connection was closed"))
            await self._connection.disconnect(nowait=True)

    def _explain(self, error: Exception) -> exceptions.RedisError:
        if isinstance(error, TimeoutError):  # allow more next time
            error = NoAnswer(f"no answer within {self._patience:g} s")
            self._patience, self.stalled = min(2 * self._patience, _MAX_PATIENCE), True
        # uvloop, for one, raises RuntimeError on writing to a socket that was reset.
        return error if isinstance(error, exceptions.RedisError) else exceptions.ConnectionError(repr(error))

    def _next_batch(self) -> _Batch:
        size = 0
        for count, (command, _) in enumerate(self._queue):
            if size > _MAX_BATCH_BYTES:
                batch, self._queue = self._queue[:count], self._queue[count:]
                return batch
            size += len(command)
        batch, self._queue = self._queue, []
        self._wanted.clear()
        return batch

    async def _exchange(self, commands: list[bytes]) -> list[Any]:
        if self._replicas:
            commands += self.barrier, pack("WAIT", self._replicas, int(self._least_patience * 500))
        await self._connection.send_packed_command(b"".join(commands), check_health=False)
        replies: list[Any] = []
        for _ in commands:
            try:
                replies.append(await self._connection.read_response())
            except exceptions.ReadOnlyError:
                raise  # connect anew: the name may point at another server by now
            except exceptions.ResponseError as error:
                replies.append(error.with_traceback(None))
        if self._replicas:
            confirmed, written = replies.pop(), replies.pop()
            if isinstance(written, Exception):
                raise written
            if isinstance(confirmed, exceptions.NoPermissionError):
                raise confirmed
            if isinstance(confirmed, Exception):  # it has just been demoted
                raise NotReplicated(str(confirmed))
            if confirmed < self._replicas:
                raise NotReplicated(f"{confirmed} of {self._replicas} replicas confirmed the write")
        return replies


def _fail(batch: _Batch, error: Exception) -> None:
    for _, future in batch:
        if not future.done():
            future.set_exception(error)
