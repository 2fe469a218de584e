import pytest

from tests.mcp_servers.support import Served, cancel
from tests.support.fleet import until


@pytest.fixture
async def serve():
    """`await serve(server)` connects to it until the test ends."""
    tasks = []

    async def start(server, *, wait=True):
        served = Served(server)
        tasks.append(served.task)
        if wait:
            await until(lambda: served.tools or (served.task.done() and served.task.result()), timeout=60)
        return served

    yield start
    await cancel(*tasks)
