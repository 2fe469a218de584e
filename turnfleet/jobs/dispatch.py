"""Has arq run the couriers' attempts, with a queue for each webhook, so that a slow endpoint holds up no other.

What is pending is recorded beside its conversation, and arq's job is only its id. So arq may lose a job, or have one
too many: a sweep queues whatever is pending and not queued, and a job that finds nothing pending does nothing.
"""

import asyncio
import json
import logging
import time
from collections.abc import Coroutine, Sequence
from functools import partial
from typing import Any

from arq import ArqRedis, Retry, Worker, func  # type: ignore[import-not-found, unused-ignore]

from turnfleet.jobs.courier import Courier
from turnfleet_broker.connection.pool import plain_pool
from turnfleet_broker.records import START
from turnfleet_broker.relay.deliveries import Deliveries, Pending
from turnfleet_broker.settings import Settings

log = logging.getLogger("turnfleet")

_POLL_SECONDS = 0.1
_RECONNECT_SECONDS = 0.5
_REDIS_SECONDS = 5
"""What an attempt may take beyond its request. If it takes longer, arq drops the job and a sweep brings it back."""
_SWEEP_LEASES = 6
_ORPHAN_LEASES = 60
"""How long a delivery waits for a replica that knows its webhook, since versions run side by side."""
_JOB_SECONDS = 30 * 86400
_ANY_NUMBER_OF_TRIES = 2**31  # the courier gives up, and leaves a dead letter

_dumps = partial(json.dumps, default=repr)


class Dispatch:
    def __init__(
        self,
        settings: Settings,
        redis_url: str,
        couriers: Sequence[Courier],
        partitions: Sequence[Deliveries],
        concurrency: int,
    ) -> None:
        self._settings, self._redis_url, self._partitions = settings, redis_url, partitions
        self._couriers = {each.webhook.name: each for each in couriers}
        self._takers = sorted({(kind, each.webhook.name) for each in couriers for kind in each.webhook.events})
        self._concurrency = concurrency
        self._workers: list[Worker] = []
        self._draining = False
        self.connected = False

    @property
    def busy(self) -> int:
        """The attempts under way for the busiest webhook."""
        return max((worker.job_counter for worker in self._workers), default=0)

    async def run(self) -> None:
        """An arq worker ends at any fault of its Redis, so all is then started afresh."""
        while not self._draining:
            try:
                async with plain_pool(self._redis_url) as pool:
                    await self._serve(ArqRedis(pool, job_serializer=_dumps, job_deserializer=json.loads))
            except Exception:
                if self.connected:
                    log.warning("arq's queue is unavailable; trying again", exc_info=True)
            self.connected = False
            await asyncio.sleep(_RECONNECT_SECONDS)
        await asyncio.Event().wait()

    async def drain(self) -> None:
        """Returns when the attempts under way have ended."""
        self._draining = True
        for worker in self._workers:
            worker.allow_pick_jobs = False
        while self.busy:
            await asyncio.sleep(_POLL_SECONDS / 10)

    async def _serve(self, redis: ArqRedis) -> None:
        self._workers = [self._worker(redis, courier) for courier in self._couriers.values() if not self._draining]
        loops: list[Coroutine[Any, Any, None]] = [worker.async_run() for worker in self._workers]
        loops += (self._feed(redis, partition) for partition in range(len(self._partitions)))
        tasks = [*map(asyncio.create_task, loops)]
        self.connected = True
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            await _stop(tasks)
            await _stop([job for worker in self._workers for job in worker.tasks.values()])
            self._workers = []

    def _worker(self, redis: ArqRedis, courier: Courier) -> Worker:
        async def deliver(ctx: dict[str, Any], partition: int, id: str) -> None:
            if (pause := await courier.attempt(partition, id, ctx["job_try"])) is not None:
                raise Retry(max(pause, 0.001))

        return Worker(
            [func(deliver, name="deliver")],  # type: ignore[arg-type, unused-ignore]
            queue_name=self._queue(courier.webhook.name),
            redis_pool=redis,
            job_serializer=_dumps,
            job_deserializer=json.loads,
            max_jobs=self._concurrency,
            job_timeout=courier.webhook.timeout + _REDIS_SECONDS,
            max_tries=_ANY_NUMBER_OF_TRIES,
            keep_result=0,
            poll_delay=_POLL_SECONDS,
            handle_signals=False,
        )

    async def _feed(self, redis: ArqRedis, partition: int) -> None:
        deliveries, after, sweep_at = self._partitions[partition], START, 0.0
        while True:
            page, more = await deliveries.pending(after, self._takers)
            for webhook in {each.webhook for each in page}:
                await self._enqueue(redis, partition, webhook, [each for each in page if each.webhook == webhook])
            after = page[-1].id if page else after
            if more:
                continue
            await deliveries.bell.wait(self._settings.heartbeat_seconds)
            if not sweep_at:
                sweep_at = time.monotonic() + _SWEEP_LEASES * self._settings.lease_seconds
            elif time.monotonic() > sweep_at:
                after, sweep_at = START, 0

    async def _enqueue(self, redis: ArqRedis, partition: int, webhook: str, pending: list[Pending]) -> None:
        if webhook not in self._couriers:
            for each in pending:
                if each.age_seconds > _ORPHAN_LEASES * self._settings.lease_seconds:
                    reason = f"the app has no webhook {webhook}"
                    await self._partitions[partition].close(each.id, given_up_because=reason)
            return
        queue, jobs = (
            self._queue(webhook),
            {f"{self._settings.namespace}:{partition}:{each.id}": each for each in pending},
        )
        scores = await redis.zmscore(queue, list(jobs))
        add = partial(redis.enqueue_job, "deliver", partition, _queue_name=queue, _expires=_JOB_SECONDS)
        missing = (job for job, score in zip(jobs, scores, strict=True) if score is None)
        await asyncio.gather(*(add(jobs[job].id, _job_id=job) for job in missing))

    def _queue(self, webhook: str) -> str:
        return f"{self._settings.namespace}:{{jobs}}:{webhook}"


async def _stop(tasks: list[asyncio.Task[Any]]) -> None:
    """Both arq and redis-py can swallow a cancellation."""
    while running := [task for task in tasks if not task.done()]:
        for task in running:
            task.cancel()
        await asyncio.wait(running, timeout=1)
    await asyncio.gather(*tasks, return_exceptions=True)
