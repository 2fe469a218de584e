import pytest

from tests.policy.support import Till
from tests.support.fleet import Workbench
from tests.support.watched import fleet  # noqa: F401


@pytest.fixture
def bench():
    return Workbench()


@pytest.fixture
def till():
    return Till()
