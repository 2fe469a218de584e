"""`turnfleet.testing.Fleet` itself."""

import redis

from tests.support.fleet import app, ask
from turnfleet.testing import Fleet


async def test_fleets_on_one_server_are_apart_and_leave_no_key_behind(fleet_redis_url):
    async with (
        Fleet(app(), ["One."], redis_url=fleet_redis_url) as one,
        Fleet(app(), ["Two."], redis_url=fleet_redis_url) as two,
    ):
        assert [(await ask(running, idempotency_key="k")).text for running in (one, two)] == ["One.", "Two."]

    assert one.api.rejected == two.api.rejected == []
    with redis.Redis.from_url(fleet_redis_url, protocol=2) as server:
        assert [server.keys(f"{running.settings.namespace}:*") for running in (one, two)] == [[], []]
