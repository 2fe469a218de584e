"""Having a tool worker do something outside any turn."""

import asyncio
import contextlib
import secrets
from typing import Any

from turnfleet_broker.client.connections import Connections
from turnfleet_broker.client.cursor import Cursor
from turnfleet_broker.client.fork import MEMORY_FULL
from turnfleet_broker.errors import InvalidRequest, NotFound, Overloaded, Unavailable
from turnfleet_broker.events import ToolResultEvent
from turnfleet_broker.keys import split_key
from turnfleet_broker.records import encode

_TURN = "errand"


async def run_errand(
    connections: Connections,
    key: str,
    name: str,
    arguments: dict[str, Any],
    context: bytes,
    timeout: float,
    *,
    create: bool,
) -> Any:
    """Returns what the errand returned, as JSON data."""
    own_key, pool = f"{key}/!{secrets.token_hex(12)}", await _pool_of(connections, name)
    match await connections.run("errand", key, own_key, pool, name, encode(arguments), context, int(create)):
        case b"gone":
            raise NotFound(f"there is no conversation {split_key(key)[1]!r}")
        case b"memory_full":
            raise Overloaded(MEMORY_FULL)
    try:
        events = connections.follow(own_key, _TURN, Cursor())
        async with asyncio.timeout(timeout), contextlib.aclosing(events):
            async for event in events:
                if isinstance(event, ToolResultEvent):
                    break
    except TimeoutError:
        raise Unavailable(f"no worker of pool {pool!r} finished {name} within {timeout:g} s") from None
    finally:
        if found := await connections.run("locate", own_key, ""):
            await connections.run("delete", own_key, found[0])
    assert isinstance(event, ToolResultEvent)
    if event.outcome != "ok":
        raise (InvalidRequest if event.outcome == "error" else Unavailable)(event.content)
    return event.content


async def _pool_of(connections: Connections, name: str) -> str:
    shared = (await connections.namespace()).shared
    for each in reversed(await shared.run("offered", timeout=connections.timeout)):  # the latest first
        kind, pool, *tool = each.decode().split(" ")
        if kind == "errand" and tool == [name]:
            return str(pool)
    raise InvalidRequest(f"no tool worker has offered {name}; does the app have workspace_tools, and has one started?")
