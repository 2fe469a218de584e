"""What each worker tells the operator of itself."""

import asyncio
import contextlib
import importlib.metadata
import socket
from collections.abc import Sequence
from functools import cache
from typing import ClassVar, Protocol

from turnfleet_broker.errors import TurnfleetError
from turnfleet_broker.keys import calls_stream
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.records import encode

_CALLS = calls_stream("")
_LEAVE_SECONDS = 0.5


class Reporting(Protocol):
    kind: ClassVar[str]
    name: str
    concurrency: int
    draining: bool


async def report(
    namespace: Namespace, role: Reporting, busy: int, streams: Sequence[str] = (), reaped_streams: Sequence[str] = ()
) -> None:
    said = {
        "role": role.kind,
        "host": socket.gethostname(),
        "version": _version(),
        "pools": _pools(streams),
        "needs": _pools(reaped_streams),
        "slots": role.concurrency,
        "busy": busy,
        "draining": role.draining,
    }
    await namespace.shared.run("workers", role.name, int(namespace.settings.lease_seconds * 1000), encode(said))


async def leave(namespace: Namespace, name: str) -> None:
    """If Redis does not answer at once, it is shown as silent until it is forgotten."""
    with contextlib.suppress(TurnfleetError, TimeoutError):
        async with asyncio.timeout(_LEAVE_SECONDS):
            await namespace.shared.run("workers", name, timeout=0)


def _pools(streams: Sequence[str]) -> list[str]:
    return sorted({stream.split(":")[1] for stream in streams if stream.startswith(_CALLS)})


@cache
def _version() -> str:
    try:
        return importlib.metadata.version("turnfleet")
    except importlib.metadata.PackageNotFoundError:  # run from a source tree
        return "unknown"
