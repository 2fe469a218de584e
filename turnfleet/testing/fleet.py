"""An app's roles, a scripted model and a client, all in the running event loop."""

import asyncio
import secrets
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any, Self, TypeVar

from turnfleet.app import App
from turnfleet.testing.api import Script, ScriptedAPI
from turnfleet_broker.client.client import Client
from turnfleet_broker.embedded import in_memory
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.runtime.role import Role
from turnfleet_broker.settings import Settings

if TYPE_CHECKING:
    from turnfleet_tools.worker import ToolWorker
    from turnfleet_worker.coordinator import Coordinator

R = TypeVar("R", bound=Role[Any])


class Fleet:
    """Runs in a namespace of its own, which it deletes at the end. Without a URL, Redis is faked in memory.

    `script` is what the model answers, or a `ScriptedAPI` that has not been started. Other keywords are `Settings`.
    """

    client: Client
    settings: Settings

    def __init__(
        self,
        app: App,
        script: Script | ScriptedAPI = (),
        *,
        redis_url: str | None = None,
        coordinators: int = 1,
        tool_workers: int = 1,
        **settings: Any,
    ) -> None:
        self.app = app
        self.api = script if isinstance(script, ScriptedAPI) else ScriptedAPI(script)
        self.coordinators: list[Coordinator] = []
        self.tool_workers: list[ToolWorker] = []
        self._counts = coordinators, tool_workers
        self._redis_url, self._settings = redis_url, settings
        self._tasks: dict[Role[Any], asyncio.Task[None]] = {}
        self._closing = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            url = self._redis_url or stack.enter_context(in_memory())
            given = {"namespace": f"test-{secrets.token_hex(6)}", **self._settings}
            self.settings = Settings(redis_url=url, **given)
            await stack.enter_async_context(self.api)
            self.client = await stack.enter_async_context(Client(url, **given))
            if self._redis_url and "namespace" not in self._settings:
                stack.push_async_callback(self._erase)
            stack.push_async_callback(lambda: asyncio.gather(*map(self.kill, list(self._tasks))))
            for _ in range(self._counts[0]):
                await self.add_coordinator()
            for _ in range(self._counts[1]):
                await self.add_tool_worker()
            self._closing = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    async def add_coordinator(self, app: App | None = None, concurrency: int | None = None) -> "Coordinator":
        role = (app or self.app).coordinator(self.settings, concurrency, self.api.url, "scripted")
        self.coordinators.append(role)
        return await self._start(role)

    async def add_tool_worker(
        self, app: App | None = None, pools: list[str] | None = None, concurrency: int | None = None
    ) -> "ToolWorker":
        role = (app or self.app).tool_worker(self.settings, pools, concurrency)
        self.tool_workers.append(role)
        return await self._start(role)

    async def drain(self, role: Role[Any]) -> None:
        """As on SIGTERM."""
        role.drain()
        await self._tasks.pop(role)

    async def kill(self, role: Role[Any]) -> None:
        """As in a crash: its work is taken over when the leases run out."""
        task = self._tasks.pop(role)
        task.cancel()
        await asyncio.wait([task])

    async def _start(self, role: R) -> R:
        task = self._tasks[role] = asyncio.create_task(role.run())
        started = asyncio.create_task(role.started.wait())
        await asyncio.wait([task, started], return_when=asyncio.FIRST_COMPLETED)
        started.cancel()
        if task.done():
            await self._tasks.pop(role)
        return role

    async def _erase(self) -> None:
        namespace = await Namespace.open(self.settings)
        try:
            await namespace.erase()
        finally:
            await namespace.close()
