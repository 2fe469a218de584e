import secrets

import pytest
from hypothesis import HealthCheck, settings

from tests.support.servers import Server
from turnfleet_broker.embedded import in_memory

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_redis(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def fake_redis_url():
    with in_memory() as url:
        yield url


@pytest.fixture
def namespace():
    return f"test-{secrets.token_hex(6)}"


@pytest.fixture
def fleet_redis_url(real_redis):
    return real_redis.url
