import pytest

from tests.support.fleet import Workbench
from tests.support.watched import fleet  # noqa: F401


@pytest.fixture(params=["real", "fake"])
def fleet_redis_url(request):
    """Everything in this folder runs on both."""
    if request.param == "real":
        return request.getfixturevalue("real_redis").url
    return request.getfixturevalue("fake_redis_url")


@pytest.fixture
def bench():
    return Workbench()


@pytest.fixture
def park_at_once(monkeypatch):
    monkeypatch.setattr("turnfleet_worker.driver.LINGER_SECONDS", 0)
