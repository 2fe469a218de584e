import pytest

from tests.intake.support import Caller, echo
from tests.support.fleet import app


@pytest.fixture
def caller(real_redis, namespace):
    return Caller(real_redis.client, namespace)


@pytest.fixture
def start(fleet, namespace):
    def start(served=None, script=echo, **options):
        return fleet(served or app(), script, **{"namespace": namespace, **options})

    return start
