"""The tool worker: runs the calls of one or more pools."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any

import anyio

from turnfleet_broker.keys import calls_stream
from turnfleet_broker.namespace import offer
from turnfleet_broker.runtime.job import Job
from turnfleet_broker.runtime.lease import Source
from turnfleet_broker.runtime.role import Role, with_suspects
from turnfleet_broker.runtime.toolsets import ToolLists
from turnfleet_broker.settings import Settings
from turnfleet_tools import metrics
from turnfleet_tools.definition import Tool
from turnfleet_tools.execution import Execution
from turnfleet_tools.resources import Resource
from turnfleet_tools.services import Services
from turnfleet_tools.serving import Served
from turnfleet_tools.toolset import Toolset

log = logging.getLogger("turnfleet")

DEFAULT_CONCURRENCY = 200
_PASS_ON_SECONDS = 0.1
_SHUT_DOWN = "its worker was shut down"


class ToolWorker(Role[Job]):
    kind = "tools"
    take_script = "take_calls"

    def __init__(self, tools: Iterable[Tool | Toolset], settings: Settings, concurrency: int | None = None) -> None:
        super().__init__(settings, DEFAULT_CONCURRENCY if concurrency is None else concurrency)
        tools = list(tools)
        self._own = [tool for tool in tools if isinstance(tool, Tool)]
        self._served = [Served(each, settings, self._adopt) for each in tools if isinstance(each, Toolset)]
        self._pools = sorted({tool.pool for tool in tools})
        self._resources: dict[Resource[Any], Any] = {}
        self._tools: dict[str, Tool] = {}
        self._adopt()
        metrics.start_at_zero(self._pools, (tool.name for tool in self._own))
        self.streams = self.reaped_streams = with_suspects(*map(calls_stream, self._pools))
        self.drain_seconds = max((tool.timeout for tool in tools), default=0)
        self._threads = anyio.CapacityLimiter(self.concurrency)
        self._executions: set[Execution] = set()

    @property
    def live(self) -> bool:
        """Threads cannot be killed. Once hung ones hold every slot, only a restart helps."""
        overdue = time.monotonic() - 3 * self.settings.lease_seconds
        return super().live and sum(0 < job.deadline < overdue for job in list(self.leases)) < self.concurrency

    async def run(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            for each in dict.fromkeys(each for tool in self._own for each in tool.resources):
                self._resources[each] = await stack.enter_async_context(each.open())
            await super().run()

    def chores(self) -> list[Coroutine[Any, Any, None]]:
        lists = ToolLists(self.namespace)
        return [chore for each in self._served for chore in (each.serve(), each.publish(lists))]

    def take_arguments(self, source: Source) -> Sequence[str]:
        return [self._names[source.stream.split(":")[1]]]

    def _adopt(self) -> None:
        """Work out what this worker has now. Of two tools with one name, the app's own or the earlier stays."""
        self._tools, pools = {}, {}
        own = [(tool, tool.pool) for tool in self._own]
        for tool, pool in own + [(tool, each.toolset.pool) for each in self._served for tool in each.tools]:
            if self._tools.setdefault(tool.name, tool) is tool:
                pools[tool] = pool
            else:
                log.warning("a tool is left out, as its name is taken", extra={"tool": tool.name})
        for each in self._served:
            each.list_only([tool for tool in each.tools if tool in pools and not tool.errand])
        self._names = {
            pool: f" {' '.join(tool.name for tool in pools if pools[tool] == pool)} " for pool in self._pools
        }
        self.offers = [
            *(offer("pool", pool) for pool in self._pools),
            *(offer("pool", pool, tool.name) for tool, pool in pools.items()),
            *(offer("errand", pool, tool.name) for tool, pool in pools.items() if tool.errand),
        ]

    def lease(self, source: Source, token: str, claimed: list[Any], now: int) -> Job:
        return Job(source, token, claimed, now)

    def on_drain(self) -> None:
        if self.out_of_time:
            for execution in self._executions:
                execution.give_back(_SHUT_DOWN)

    async def work(self, lease: Job) -> None:
        if not lease.started or (tool := self._tools.get(lease.record.name)) is None:
            return await self._pass_on(lease)
        services = Services(lease, self.settings.heartbeat_seconds)
        execution = Execution(lease, tool, self._threads, self._resources, services)
        if self.namespace.min_replicas and not lease.traits.read_only and not await lease.start_is_safe():
            return await execution.decline("its start was not confirmed")
        if lease.revoked:  # then the call has ended, unless a failover has undone that
            return await execution.decline("it was stopped just before its start")
        if self.out_of_time:
            return await execution.decline(_SHUT_DOWN)
        self._executions.add(execution)
        try:
            await execution.run()
        finally:
            self._executions.remove(execution)

    async def _pass_on(self, job: Job) -> None:
        """We lack the tool. During a deploy another worker may have it, or be about to start."""
        name = job.record.name
        waited = job.taken_at - job.dispatched_at
        if waited > self.settings.patience_seconds and not await self.namespace.offered(offer("pool", job.pool, name)):
            await job.refuse(f"no worker of pool {job.pool!r} has {name}")
        else:
            await asyncio.sleep(min(_PASS_ON_SECONDS, waited))
            await job.decline("its worker lacks the tool")
