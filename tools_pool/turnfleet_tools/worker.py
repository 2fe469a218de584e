"""The tool worker: runs the calls of one or more pools."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from typing import Any

import anyio

from turnfleet_broker.keys import calls_stream
from turnfleet_broker.namespace import offer
from turnfleet_broker.runtime.job import Job
from turnfleet_broker.runtime.lease import Source
from turnfleet_broker.runtime.role import Role, with_suspects
from turnfleet_broker.settings import Settings
from turnfleet_tools.definition import Tool
from turnfleet_tools.execution import Execution

DEFAULT_CONCURRENCY = 200
_PASS_ON_SECONDS = 0.1
_SHUT_DOWN = "its worker was shut down"


class ToolWorker(Role[Job]):
    kind = "tools"
    take_script = "take_calls"

    def __init__(self, tools: Iterable[Tool], settings: Settings, concurrency: int | None = None) -> None:
        super().__init__(settings, DEFAULT_CONCURRENCY if concurrency is None else concurrency)
        self._tools = {tool.name: tool for tool in tools}
        pools = sorted({tool.pool for tool in self._tools.values()})
        self.streams = self.reaped_streams = with_suspects(*map(calls_stream, pools))
        self.offers = [offer("pool", pool) for pool in pools]
        self.offers += (offer("pool", tool.pool, tool.name) for tool in self._tools.values())
        self.drain_seconds = max((tool.timeout for tool in self._tools.values()), default=0)
        self._threads = anyio.CapacityLimiter(self.concurrency)
        self._executions: set[Execution] = set()

    @property
    def live(self) -> bool:
        """Threads cannot be killed. Once hung ones hold every slot, only a restart helps."""
        overdue = time.monotonic() - 3 * self.settings.lease_seconds
        return super().live and sum(0 < job.deadline < overdue for job in list(self.leases)) < self.concurrency

    def take_arguments(self, source: Source) -> Sequence[str]:
        pool = source.stream.split(":")[1]
        return [f" {' '.join(name for name, tool in self._tools.items() if tool.pool == pool)} "]

    def lease(self, source: Source, token: str, claimed: list[Any], now: int) -> Job:
        return Job(source, token, claimed, now)

    def on_drain(self) -> None:
        if self.out_of_time:
            for execution in self._executions:
                execution.give_back(_SHUT_DOWN)

    async def work(self, lease: Job) -> None:
        if not lease.started:
            return await self._pass_on(lease)
        execution = Execution(lease, self._tools[lease.record.name], self._threads)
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
