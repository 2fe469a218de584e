"""Keeps one tool worker connected to one server, and that server's tools on offer."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from mcp import types

from turnfleet_broker.waiting import wait_at_most
from turnfleet_tools.context import ToolContext
from turnfleet_tools.definition import Tool
from turnfleet_tools.mcp.address import Command, Endpoint
from turnfleet_tools.mcp.catalogue import tools_of
from turnfleet_tools.mcp.connection import Connection
from turnfleet_tools.mcp.content import value_of
from turnfleet_tools.mcp.failures import Undelivered, cause_for_log, did_not_run
from turnfleet_tools.mcp.server import McpServer

log = logging.getLogger("turnfleet")

_START_SECONDS = 120  # npx and uvx may have to download the server first
_RELIST_SECONDS = 30
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_PATIENCE_SECONDS = 10


class Link:
    """The tools stay on offer while the server is away, because a changed list costs every conversation its cache."""

    def __init__(self, server: McpServer, address: Command | Endpoint, offer: Callable[[Sequence[Tool]], None]) -> None:
        self._server, self._address, self._offer = server, address, offer
        self._listed: list[types.Tool] | None = None
        self._connection: Connection | None = None
        self._connected = asyncio.Event()

    async def maintain(self) -> None:
        pause = _SHORTEST_PAUSE
        while True:
            connection, began = Connection(self._server, self._address), time.monotonic()
            try:
                await self._use(connection)
                cause = "the connection ended"
            except Exception as error:
                status = connection.last_status or 0
                cause = f"HTTP {status}" if status >= 400 else cause_for_log(error)
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError  # an error while closing has taken its place
            log.warning("MCP server %s is not connected: %s", self._server.name, cause)
            pause = _SHORTEST_PAUSE if time.monotonic() - began > _RELIST_SECONDS else min(2 * pause, _LONGEST_PAUSE)
            await asyncio.sleep(pause)

    async def _use(self, connection: Connection) -> None:
        async with asyncio.timeout(_START_SECONDS) as starting, connection.open():
            self._publish(await connection.list_tools())
            starting.reschedule(None)
            self._connection = connection
            self._connected.set()
            log.info("MCP server %s is connected", self._server.name)
            while await self._time_to_list(connection):
                await self._list_again(connection)

    async def _time_to_list(self, connection: Connection) -> bool:
        """Listing now and then also finds a server that hangs, or that changes its tools without a word."""
        await wait_at_most(connection.attention, _RELIST_SECONDS)
        connection.attention.clear()
        return connection.usable

    async def _list_again(self, connection: Connection) -> None:
        try:
            async with asyncio.timeout(_RELIST_SECONDS):
                self._publish(await connection.list_tools())
        except Exception:
            connection.retire()  # not closed at once: it may only be busy with a call

    def _publish(self, listed: list[types.Tool]) -> None:
        if listed != self._listed:
            self._offer(tools_of(self._server, listed, self._run))
            self._listed = listed

    async def _run(self, name: str, ctx: ToolContext, arguments: dict[str, Any]) -> object:
        # Well within the timeout, at which a write that was never sent would be reported as unknown.
        deadline = asyncio.get_running_loop().time() + min(_PATIENCE_SECONDS, self._server.timeout / 2)
        for _ in range(2):
            if not (connection := await self._usable_connection(deadline)):
                break
            with suppress(Undelivered):
                return value_of(await connection.call(name, ctx, arguments))
        raise did_not_run(f"the MCP server {self._server.name} cannot be reached")

    async def _usable_connection(self, deadline: float) -> Connection | None:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                while not (self._connection and self._connection.usable):
                    self._connected.clear()
                    await self._connected.wait()
                return self._connection
        return None
