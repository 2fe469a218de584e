"""A stricter `fleet`, for a folder's conftest.py to import."""

import logging

import pytest


@pytest.fixture
def fleet(fleet, caplog):
    """Whatever else a test checks: the API refused no request, and no role met an error that it did not expect."""
    started = []

    async def start(*args, **options):
        started.append(running := await fleet(*args, **options))
        return running

    yield start
    assert [message for running in started for message in running.api.rejected] == []
    assert [line.getMessage() for line in caplog.get_records("call") if line.levelno >= logging.ERROR] == []
