import logging

import pytest

from tests.support.fleet import Workbench


@pytest.fixture
def fleet(fleet, caplog):
    """Whatever else a test checks: no role crashed, and the API refused only as many requests as were expected.

    `rejections=...` allows any number.
    """
    started = []

    async def start(*args, rejections=0, **options):
        running = await fleet(*args, **options)
        started.append((running.api, rejections))
        return running

    yield start
    for api, expected in started:
        assert expected is ... or len(api.rejected) == expected, api.rejected
    assert [
        line.exc_info for line in caplog.get_records("call") if line.exc_info and line.levelno >= logging.ERROR
    ] == []


@pytest.fixture
def bench():
    return Workbench()
