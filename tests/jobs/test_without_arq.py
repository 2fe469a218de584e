"""Webhooks as the roles without the extra meet them."""

import sys

import pytest
from click.testing import CliRunner

from tests.intake.support import echo
from tests.jobs.support import AGENTS, SECRET
from tests.support.fleet import ask, until
from turnfleet import App, ConfigError, Schedule, Webhook
from turnfleet.cli import main
from turnfleet_broker.relay import metrics

URL = "https://crm.example.com/token-in-the-path"


def gauge(of):
    return next((sample.value for family in of.collect() for sample in family.samples), None)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"name": URL}, "comes before its URL"),
        ({"url": "ftp://token-in-the-path"}, "url must start with"),
        ({"url": "https://host:token-in-the-path"}, "url must start with"),
        ({"secret_env": SECRET}, "not the secret"),
        ({"events": "result"}, "events must be a list"),
        ({"events": ["text"]}, "events must be a list"),
        ({"timeout": 0}, "timeout must be"),
        ({"retry_delays": [10**6]}, "retry_delays must be"),
    ],
)
def test_a_mistake_is_named_without_the_url_or_the_secret(mistake, message):
    with pytest.raises(ConfigError, match=message) as raised:
        Webhook(**{"name": "crm", "url": URL, "secret_env": "SECRET"} | mistake)

    assert "token" not in str(raised.value) and SECRET not in str(raised.value)


@pytest.mark.parametrize("secret", ["", "whsec_c2hvcnQ=", "whsec_not-base64!", "whsec_é", f"{SECRET} x"])
def test_a_secret_that_is_missing_or_weak_is_refused(monkeypatch, secret):
    monkeypatch.setenv("SECRET", secret)

    with pytest.raises(ConfigError, match="SECRET must hold whsec_ and 24 to 64 bytes"):
        Webhook("crm", URL, secret_env="SECRET").signing_keys()


def test_the_command_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "arq", None)

    result = CliRunner().invoke(main, ["jobs", "agent:app"])

    assert (result.exit_code, "pip install 'turnfleet[jobs]'" in result.output) == (1, True)


async def test_coordinators_note_events_for_as_long_as_the_app_has_webhooks(fleet, real_redis, monkeypatch):
    monkeypatch.setitem(sys.modules, "arq", None)
    jobs = {"schedules": [Schedule("s", "0 9 * * *", "a", "go")], "webhooks": [Webhook("crm", URL, secret_env="UNSET")]}
    running = await fleet(App(AGENTS, **jobs), echo, lease_seconds=0.2)
    await ask(running)
    await until(lambda: gauge(metrics.WEBHOOK_BACKLOG) == 1 and gauge(metrics.WEBHOOK_OLDEST) > 0)

    await running.drain(running.coordinators[0])
    await running.add_coordinator(App(AGENTS))

    await until(lambda: not real_redis.client.keys(f"{running.settings.namespace}:*:subscriptions"))
