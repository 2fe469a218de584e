"""A connection that redis-py opens, and whose replies go straight from hiredis to a callback.

Reading each reply through redis-py would take several coroutines and a switch of tasks.
"""

import asyncio
from collections.abc import Callable
from typing import Any

import hiredis
from redis import exceptions
from redis.asyncio.connection import Connection, DefaultParser

_INCOMPLETE = object()


class Wire(asyncio.Protocol):
    """Serves until its first fault. An error reply is a reply like any other, as an exception."""

    def __init__(
        self, connection: Connection, on_reply: Callable[[Any], None], on_fault: Callable[[Exception], None]
    ) -> None:
        self._connection, self._on_reply, self._on_fault = connection, on_reply, on_fault
        self._reader = hiredis.Reader(exceptions.InvalidResponse, DefaultParser.parse_error, notEnoughData=_INCOMPLETE)
        self._transport: asyncio.WriteTransport | None = None
        self._unsent: list[bytes] = []
        self._closed = False
        self._task = asyncio.create_task(self._hold())

    def write(self, commands: bytes) -> None:
        if not self._transport:
            self._unsent.append(commands)
        elif not self._transport.is_closing():  # else `connection_lost` is on its way
            self._transport.write(commands)

    def close(self) -> asyncio.Task[None]:
        """No callback is made from now on. The task ends once the socket is released."""
        if not self._closed:
            self._closed = True
            self._task.cancel()
        return self._task

    def data_received(self, data: bytes) -> None:
        self._reader.feed(data)
        try:
            while not self._closed and (reply := self._reader.gets()) is not _INCOMPLETE:
                self._on_reply(reply)
        except Exception as error:
            self._fail(error)

    def connection_lost(self, error: Exception | None) -> None:
        self._fail(error or exceptions.ConnectionError("the server closed the connection"))

    def _fail(self, error: Exception) -> None:
        if not self._closed:
            self.close()
            self._on_fault(error)

    async def _hold(self) -> None:
        try:
            await self._connection.connect()  # type: ignore[no-untyped-call]
            assert self._connection._writer
            self._transport = self._connection._writer.transport
            if self._closed or self._transport.is_closing():  # redis-py can swallow a cancellation
                raise exceptions.ConnectionError("the connection was closed")
            self._transport.set_protocol(self)
            self.write(b"".join(self._unsent))
            self._unsent.clear()
            await asyncio.Future()
        except Exception as error:
            closed, self._closed = self._closed, True
            if not closed:
                self._on_fault(error)
        finally:
            if self._transport:
                self._transport.abort()  # closing would wait for a silent server to take what is buffered
            await self._connection.disconnect(nowait=True)
