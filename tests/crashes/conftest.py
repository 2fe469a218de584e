import tempfile
from contextlib import AsyncExitStack

import pytest

from tests.crashes.app import app as whole_app
from tests.crashes.stage import LONG_LEASE, Model, Stage
from tests.support.processes import Processes


@pytest.fixture
async def start(fleet, real_redis, tmp_path):
    """`await start()` gives a `Stage`. It takes what `Fleet` takes, and a server other than the shared one."""
    async with AsyncExitStack() as stack:

        async def start(app=whole_app, *, server=real_redis, lease_seconds=LONG_LEASE, **options):
            if server is not real_redis:  # it goes as a whole, and may be down by then
                options |= {"redis_url": server.url, "namespace": "own"}
            running = await fleet(app, Model(), lease_seconds=lease_seconds, **options)
            stack.callback(check, running)
            processes = stack.enter_context(Processes("tests.crashes.app:app", running.settings, running.api.url))
            return Stage(running, processes, server.client, tempfile.mkdtemp(dir=tmp_path))

        def check(running):
            assert running.api.rejected == []

        yield start
