import pytest

from tests.support.fleet import Workbench
from turnfleet import Client


@pytest.fixture
async def client(real_redis, namespace):
    """Of a namespace without workers."""
    async with Client(real_redis.url, namespace=namespace, partitions=4) as client:
        yield client


@pytest.fixture
def bench():
    return Workbench()
