"""A server's process, as a transport for the SDK's client.

The SDK's own transport buffers a line of any length, shows a dead process only to the next call, and leaves behind
whatever a server had started if that exits by itself.
"""

import asyncio
import json
import logging
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage

from turnfleet_tools.mcp.address import Command
from turnfleet_tools.results import MAX_RESULT_BYTES

log = logging.getLogger("turnfleet")

_MAX_LINE_BYTES = 2 * MAX_RESULT_BYTES
_GRACE_SECONDS = 2


@asynccontextmanager
async def over_stdio(command: Command, on_exit: Callable[[], None]) -> AsyncIterator[tuple[Any, Any]]:
    _, process = await asyncio.get_running_loop().subprocess_exec(
        _Process,
        command.program,
        *command.args,
        env=get_default_environment() | command.env,
        cwd=command.cwd,
        stderr=None,
        start_new_session=True,
    )
    received, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

    async def receive() -> None:
        with received, suppress(anyio.BrokenResourceError, OSError):
            await process.receive(received)
        on_exit()

    try:
        with received, incoming, outgoing, to_send:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(receive)
                tasks.start_soon(process.send, to_send)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()
    finally:
        with anyio.CancelScope(shield=True):
            await process.stop()


class _Process(asyncio.subprocess.SubprocessStreamProtocol):
    def __init__(self) -> None:
        super().__init__(_MAX_LINE_BYTES, asyncio.get_running_loop())
        self._exited = asyncio.Event()

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._pipes: asyncio.SubprocessTransport = transport

    def process_exited(self) -> None:
        self._signal_group(signal.SIGKILL)
        self._exited.set()
        super().process_exited()

    async def receive(self, received: MemoryObjectSendStream[SessionMessage]) -> None:
        assert self.stdout
        try:
            while line := await self.stdout.readline():
                if message := _parsed(line):
                    await received.send(message)
        except ValueError:
            log.warning("an MCP server sent a line of over %d bytes, and is stopped", _MAX_LINE_BYTES)

    async def send(self, to_send: MemoryObjectReceiveStream[SessionMessage]) -> None:
        assert self.stdin
        try:
            async for each in to_send:
                self.stdin.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                await self.stdin.drain()
        except (OSError, RuntimeError):  # uvloop raises the second for a closed pipe
            self._signal_group(signal.SIGKILL)  # it no longer listens, and its calls would wait in vain

    async def stop(self) -> None:
        """In the order that the standard asks for. A second cancel skips to the end."""
        assert self.stdin
        try:
            self.stdin.close()
            for number in (signal.SIGTERM, signal.SIGKILL):
                await self._grace()
                self._signal_group(number)
            await self._grace()
        finally:
            self._signal_group(signal.SIGKILL)
            self._pipes.close()

    async def _grace(self) -> None:
        with anyio.move_on_after(_GRACE_SECONDS):
            await self._exited.wait()

    def _signal_group(self, number: int) -> None:
        if not self._exited.is_set():  # later, the id may be another's
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pipes.get_pid(), number)


def _parsed(line: bytes) -> SessionMessage | None:
    try:
        # `json` takes half a surrogate pair, so that the call that it answers is not left waiting.
        fields = json.loads(line.decode(errors="replace"))
        return SessionMessage(types.jsonrpc_message_adapter.validate_python(fields, by_name=False))
    except (ValueError, RecursionError):
        log.warning("an MCP server printed a line that is not JSON-RPC; it should log to stderr")
        return None
