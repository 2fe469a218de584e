import asyncio
from contextlib import AsyncExitStack

import pytest

from turnfleet_broker.namespace import Namespace
from turnfleet_broker.settings import Settings
from turnfleet_worker.model.governor import Governor


@pytest.fixture
def model(namespace):
    """A name of its own for each test, since metrics outlive it."""
    return f"model-{namespace}"


@pytest.fixture
async def connect(real_redis, namespace):
    async with AsyncExitStack() as stack:

        async def open_namespace(url=real_redis.url, **settings):
            opened = await Namespace.open(Settings(redis_url=url, namespace=namespace, **settings))
            stack.push_async_callback(opened.close)
            return opened

        yield open_namespace


@pytest.fixture
async def start(connect, model):
    """Starts a governor with connections of its own, as in another coordinator."""
    tasks = []

    async def start_governor(limit=None, **settings):
        governor = Governor(await connect(**settings), {model: limit} if limit else {})
        tasks.append(asyncio.create_task(governor.run()))
        return governor

    yield start_governor
    for task in tasks:
        task.cancel()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert all(isinstance(outcome, asyncio.CancelledError) for outcome in outcomes), outcomes
