"""The SDK's transports, with the facts that it keeps to itself: that a process has exited, and HTTP statuses."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from turnfleet_tools.mcp.address import Command, Endpoint
from turnfleet_tools.results import MAX_RESULT_BYTES

Streams = tuple[Any, Any]

_HTTP_TIMEOUT = httpx2.Timeout(10, read=None)  # a call has a timeout of its own


@asynccontextmanager
async def over_stdio(command: Command, on_exit: Callable[[], None]) -> AsyncIterator[Streams]:
    """The SDK adds only a few harmless variables, such as PATH, to `command.env`."""
    parameters = StdioServerParameters(command=command.program, args=command.args, env=command.env, cwd=command.cwd)
    relay, relayed = anyio.create_memory_object_stream[Any]()

    async def relay_until_exit() -> None:
        # Left alone, the SDK would show a dead process only to the next call, as a connection lost in its middle.
        with relay, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in incoming:
                await relay.send(message)
        on_exit()

    with relay, relayed:
        async with stdio_client(parameters) as (incoming, outgoing), anyio.create_task_group() as tasks:
            tasks.start_soon(relay_until_exit)
            yield relayed, outgoing
            tasks.cancel_scope.cancel()


@asynccontextmanager
async def over_http(endpoint: Endpoint, on_response: Callable[[httpx2.Response], None]) -> AsyncIterator[Streams]:
    """`on_response` sees the response to each message, in the context of the task that sent it."""

    async def observe(response: httpx2.Response) -> None:
        if response.request.method == "POST" and not response.is_redirect:
            on_response(response)

    async with (
        httpx2.AsyncClient(
            headers=endpoint.headers,
            timeout=_HTTP_TIMEOUT,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),  # the worker's slots bound it
            event_hooks={"response": [observe]},
        ) as http,
        streamable_http_client(
            endpoint.url, http_client=http, max_sse_event_size=2 * MAX_RESULT_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams
