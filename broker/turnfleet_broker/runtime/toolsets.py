"""Tool lists that only a tool worker can find out, and coordinators need."""

import hashlib

from turnfleet_broker.connection.hints import Listener
from turnfleet_broker.namespace import Namespace


class ToolLists:
    def __init__(self, namespace: Namespace) -> None:
        self._shared = namespace.shared

    async def publish(self, name: str, tools: bytes, *, replace: bool) -> None:
        digest = hashlib.blake2b(tools, digest_size=12).hexdigest()
        await self._shared.run("toolsets", "put" if replace else "put_if_absent", name, digest, tools)

    async def digests(self) -> dict[str, bytes]:
        flat = await self._shared.run("toolsets", "digests")
        return {name.decode(): digest for name, digest in zip(flat[::2], flat[1::2], strict=True)}

    async def get(self, name: str) -> bytes:
        tools: bytes | None = await self._shared.run("toolsets", "get", name)
        return tools or b"[]"

    def on_change(self, listener: Listener) -> None:
        self._shared.subscribe("toolsets", listener)
