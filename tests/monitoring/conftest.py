import secrets

import pytest

from tests.support.fleet import Workbench


@pytest.fixture
def bench():
    return Workbench()


@pytest.fixture
def name():
    """For an agent, a tool or a pool of this test alone, since the registry is the process's."""
    return f"n{secrets.token_hex(5)}"
