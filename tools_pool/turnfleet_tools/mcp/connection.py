"""One connection to a server, shared by the calls of every conversation and tenant."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp import Client, types
from mcp.client.session import ClientRequestContext
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import MCPError

from turnfleet_broker.errors import ConfigError
from turnfleet_tools.context import OutcomeUnknown, ToolContext
from turnfleet_tools.mcp.address import Command, Endpoint
from turnfleet_tools.mcp.call import CURRENT, Call
from turnfleet_tools.mcp.failures import Undelivered, verdict
from turnfleet_tools.mcp.server import McpServer
from turnfleet_tools.mcp.stdio import over_stdio
from turnfleet_tools.mcp.streamable_http import over_http

log = logging.getLogger("turnfleet")

_MAX_PAGES = 200
_RELISTEN_SECONDS = 2


class Connection:
    def __init__(self, server: McpServer, address: Command | Endpoint) -> None:
        self.usable = True
        self.attention = asyncio.Event()
        """Set when the list of tools may have changed, or the connection is no longer usable."""
        self.last_status: int | None = None
        self._name = server.name
        self._calls: set[Call] = set()
        self._orphans = False  # whether the server may be working on a call that we have given up
        self._retiring = False
        self._client = Client(
            over_stdio(address, self._give_up) if isinstance(address, Command) else over_http(address, self._observe),
            mode="legacy" if server.legacy else "auto",
            message_handler=self._on_message,
            elicitation_callback=self._on_elicitation,
            elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
            validate_tool_results=False,  # it would report a write that has happened as failed
            cache=None,
        )

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with self._client, anyio.create_task_group() as tasks:
            tasks.start_soon(self._listen)
            try:
                yield
            finally:
                self.usable = False
            tasks.cancel_scope.cancel()

    def retire(self) -> None:
        """Have the connection replaced at the first moment when that harms no call."""
        self._retiring = True
        if not self._calls:
            self._give_up()

    async def list_tools(self) -> list[types.Tool]:
        tools: list[types.Tool] = []
        cursor = None
        for _ in range(_MAX_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                return tools
        raise ConfigError(f"its list of tools has over {_MAX_PAGES} pages")

    async def call(self, name: str, ctx: ToolContext, arguments: dict[str, Any]) -> types.CallToolResult:
        """Raises `ToolError`, `OutcomeUnknown` or `Undelivered`."""
        call = Call(ctx)
        self._calls.add(call)
        token = CURRENT.set(call)
        try:
            return await self._client.call_tool(name, arguments, progress_callback=call.progress)
        except asyncio.CancelledError:
            self._orphans = True
            raise
        except Exception as error:
            failure = verdict(self._name, error, call.responses)
            if isinstance(failure, Undelivered):
                self.retire()  # a server that takes no new calls may still finish those it has
                if call.responses:  # but not if it has forgotten the session
                    self._give_up()
            self._orphans |= isinstance(failure, OutcomeUnknown)
            raise failure from None
        finally:
            CURRENT.reset(token)
            call.end()
            self._calls.remove(call)
            if self._retiring:
                self.retire()

    def _give_up(self) -> None:
        self.usable = False
        self.attention.set()

    def _observe(self, response: httpx2.Response) -> None:
        self.last_status = response.status_code
        if call := CURRENT.get():
            call.responses.append(response)

    async def _on_elicitation(
        self, context: ClientRequestContext, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        if (call := self._asker()) and isinstance(params, types.ElicitRequestFormParams):
            return await call.ask(params)
        log.warning("MCP server %s asked a question that belongs to no one call for certain; declined", self._name)
        if self._orphans:  # only a new connection clears that doubt
            self.retire()
        return types.ElicitResult(action="decline")

    def _asker(self) -> Call | None:
        """The call that the question in hand is for, if that is certain."""
        if call := CURRENT.get():
            return call if call in self._calls else None
        # Before 2026, a question over stdio names no call. It can be placed only if there is no other candidate.
        return next(iter(self._calls)) if len(self._calls) == 1 and not self._orphans else None

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.attention.set()

    async def _listen(self) -> None:
        """Since 2026, a server tells of changes only those who subscribe."""
        tools = self._client.server_capabilities.tools
        with suppress(ListenNotSupportedError):
            while tools and tools.list_changed:
                with suppress(SubscriptionLost, MCPError):
                    async with self._client.listen(tools_list_changed=True) as changes:
                        self.attention.set()  # for what changed while nobody listened
                        async for _ in changes:
                            self.attention.set()
                await asyncio.sleep(_RELISTEN_SECONDS)
