"""What each worker tells the operator of itself."""

import importlib.metadata
import socket
from functools import cache
from typing import TYPE_CHECKING, Any

from turnfleet_broker.keys import calls_stream
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.records import encode

if TYPE_CHECKING:
    from turnfleet_broker.runtime.role import Role

_CALLS = calls_stream("")


async def report(namespace: Namespace, role: "Role[Any]") -> None:
    said = {
        "role": role.kind,
        "host": socket.gethostname(),
        "version": _version(),
        "pools": _pools(role.streams),
        "needs": _pools(role.reaped_streams),
        "slots": role.concurrency,
        "busy": len(role.leases),
        "draining": role.draining,
    }
    await namespace.shared.run("workers", role.name, int(namespace.settings.lease_seconds * 1000), encode(said))


async def leave(namespace: Namespace, name: str) -> None:
    await namespace.shared.run("workers", name, timeout=0)


def _pools(streams: list[str]) -> list[str]:
    return sorted({stream.split(":")[1] for stream in streams if stream.startswith(_CALLS)})


@cache
def _version() -> str:
    try:
        return importlib.metadata.version("turnfleet")
    except importlib.metadata.PackageNotFoundError:  # run from a source tree
        return "unknown"
