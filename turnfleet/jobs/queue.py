"""Runs a job on an arq worker: enqueues it, waits for its result, and aborts it if the wait is cancelled."""

import asyncio
import functools
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from turnfleet_broker.errors import ConfigError
from turnfleet_tools.context import OutcomeUnknown, ToolError
from turnfleet_tools.resources import Resource, resource

_CONNECTIONS = 4
_FIRST_POLL_SECONDS, _SLOWEST_POLL_SECONDS = 0.01, 0.25
_ABORT_SECONDS = 2
# How arq records a job that was stopped on its way, or whose result was lost.
_INCONCLUSIVE = ("CancelledError", "TimeoutError", "JobExecutionFailed('max ", "unable to serialize result")


class Serializer(Protocol):
    """Such as the modules `json`, `msgpack` and `pickle`."""

    def dumps(self, value: Any, /) -> bytes | str: ...
    def loads(self, data: bytes, /) -> Any: ...


@dataclass(frozen=True, repr=False)  # the arguments may hold some of the caller's context
class JobRequest:
    id: str
    function: str
    arguments: dict[str, Any]
    queue: str
    serializer: Serializer
    expires: float


@functools.cache
def connection_to(url: str) -> "Resource[ArqConnection]":
    """One for all the tools that use this Redis."""

    @resource
    async def arq_connection() -> AsyncIterator[ArqConnection]:
        connection = ArqConnection(url)
        try:
            yield connection
        finally:
            await connection.close()

    return arq_connection


class ArqConnection:
    def __init__(self, url: str) -> None:
        try:
            import arq  # type: ignore[import-not-found, unused-ignore]
        except ImportError:
            raise ConfigError("arq_tool needs arq: pip install 'turnfleet[jobs]'") from None
        self._arq: Any = arq
        self._redis = self._arq.ArqRedis.from_url(url, socket_connect_timeout=5)
        self._turn = asyncio.Semaphore(_CONNECTIONS)  # the pool opens one for each command in flight

    async def close(self) -> None:
        await self._redis.aclose()

    async def run(self, request: JobRequest) -> object:
        """A repeat has the id of the first attempt, and takes over its job or its result unless that failed."""
        try:
            is_repeat = not await self._enqueue(request)
            ended = await self._wait(request)
            if is_repeat and not ended.success:
                await self._enqueue(request, afresh=True)
                ended = await self._wait(request)
        except asyncio.CancelledError:
            await self._abort(request)
            raise
        if ended.success:
            return ended.result
        failure = ended.result if isinstance(ended.result, str) else repr(ended.result)
        if failure.startswith(_INCONCLUSIVE):
            raise OutcomeUnknown(f"arq reports {failure}")
        raise ToolError(f"The job failed: {failure}")

    async def _enqueue(self, request: JobRequest, *, afresh: bool = False) -> bool:
        """False if arq already has a job or a result with this id."""
        keys = self._arq.constants
        sender = self._arq.ArqRedis(self._redis.connection_pool, job_serializer=request.serializer.dumps)
        async with self._turn:
            try:
                await self._redis.zrem(keys.abort_jobs_ss, request.id)  # an earlier attempt's abort is not for us
                if afresh:
                    await self._redis.delete(keys.result_key_prefix + request.id)
            except Exception as error:
                raise ToolError(f"Did not run: arq's Redis cannot be used ({type(error).__name__}).") from None
            try:
                job = await sender.enqueue_job(
                    request.function,
                    _job_id=request.id,
                    _queue_name=request.queue,
                    _expires=request.expires,  # so that it cannot start long after its call has ended
                    **request.arguments,
                )
            except self._arq.jobs.SerializationError as error:
                raise ToolError(f"Did not run: its arguments cannot be serialized ({error.__cause__}).") from None
            except Exception as error:
                raise OutcomeUnknown(f"arq's Redis did not confirm the job ({type(error).__name__})") from None
        return job is not None

    async def _wait(self, request: JobRequest) -> Any:
        """arq's `JobResult`. `Job.result` would raise a job's own CancelledError as if it were ours."""
        jobs = self._arq.jobs
        job = jobs.Job(request.id, self._redis, request.queue, request.serializer.loads)
        pause = _FIRST_POLL_SECONDS
        while True:
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, _SLOWEST_POLL_SECONDS)
            try:
                async with self._turn:
                    status = await job.status()
                    if status is jobs.JobStatus.complete and (ended := await job.result_info()):
                        return ended
            except jobs.DeserializationError:
                raise OutcomeUnknown("its result cannot be read; does the arq worker use another serializer?") from None
            except Exception:
                continue  # Redis is away, but the job goes on. The call's timeout ends the wait.
            if status is jobs.JobStatus.not_found:
                raise OutcomeUnknown("the job is gone without a result; does the arq worker keep results?")

    async def _abort(self, request: JobRequest) -> None:
        """What `Job.abort` does, without its wait for the worker."""
        with suppress(Exception):
            async with asyncio.timeout(_ABORT_SECONDS), self._turn:
                await self._redis.zadd(self._arq.constants.abort_jobs_ss, {request.id: int(time.time() * 1000)})
