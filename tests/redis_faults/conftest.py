from contextlib import ExitStack

import pytest

from tests.redis_faults.shop import NEVER, Shop
from tests.support.proxy import Proxy


@pytest.fixture
def start(tmp_path):
    """`start(Server, *flags)` runs it until the test, and its fleet, have ended."""
    with ExitStack() as stack:
        yield lambda kind, *args, **options: stack.enter_context(kind(tmp_path, *args, **options))


@pytest.fixture
def proxy(real_redis):
    with Proxy(real_redis.port) as proxy:
        yield proxy


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def open_shop(start, fleet, shop, namespace):
    """`await open_shop(url)` starts a fleet. Its roles must all be alive, and its requests valid, at the end."""
    fleets = []

    async def open_shop(url, lease=NEVER, **options):
        options = {"namespace": namespace, "lease_seconds": lease, **options}
        fleets.append(await fleet(shop.app, shop.script, redis_url=url, **options))
        return fleets[-1]

    yield open_shop
    for running in fleets:
        assert all(role.live for role in running.coordinators + running.tool_workers)
        assert running.api.rejected == []
