import logging

import pytest

from tests.context.talk import SUMMARY, Talk, read, write
from tests.support.fleet import app
from turnfleet.testing import ModelSpec, ScriptedAPI

OVERFLOWS = ("prompt is too long", "Request exceeds the maximum")


@pytest.fixture
async def start(fleet, caplog):
    """`await start(**agent_options)` gives a `Talk`. `windows` are the models' own, of which the agent knows nothing.

    Whatever else a test checks: the API refuses nothing but what is over a limit that the test has set.
    """
    started = []

    async def start(summary=SUMMARY, windows=None, max_body_bytes=None, settings=None, tools=(read, write), **options):
        talk = Talk(options.get("name", "a"), summary)
        models = {name: ModelSpec(window) for name, window in (windows or {}).items()}
        api = ScriptedAPI(talk, models=models, max_body_bytes=max_body_bytes or 128 << 20)
        talk.fleet = await fleet(app(*tools, **options), api, **settings or {})
        started.append((api, OVERFLOWS if windows or max_body_bytes else ()))
        return talk

    yield start
    assert [message for api, expected in started for message in api.rejected if not message.startswith(expected)] == []
    assert [line.getMessage() for line in caplog.get_records("call") if line.levelno >= logging.ERROR] == []
