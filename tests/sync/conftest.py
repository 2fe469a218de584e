import contextlib
import secrets

import pytest
from anyio.from_thread import start_blocking_portal

from tests.support.fleet import app
from turnfleet import SyncClient, tool
from turnfleet.testing import Call, Fleet, Pause, Reply


@tool(approval=True)
async def refund() -> str:
    return "refunded"


def script(request):
    if request.prompt == "hang":
        return Reply("Let me think.", Pause(600))
    if request.prompt == "refund" and not request.results:
        return Reply(Call("refund"))
    return f"You said: {request.prompt}"


@contextlib.contextmanager
def fleet_in_a_thread(url):
    """So that the tests may block."""
    fleet = Fleet(app(refund, name="support"), script, redis_url=url)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(fleet):
        yield fleet.settings


@pytest.fixture(scope="package")
def settings(real_redis):
    with fleet_in_a_thread(real_redis.url) as settings:
        yield settings


@pytest.fixture
def environment(settings, monkeypatch):
    monkeypatch.setenv("TURNFLEET_REDIS_URL", settings.redis_url)
    monkeypatch.setenv("TURNFLEET_NAMESPACE", settings.namespace)


@pytest.fixture
def client(environment):
    with SyncClient(tenant=secrets.token_hex(4)) as client:
        yield client
