"""The key is only ever shown to the scripted API, on loopback."""

import json

import pytest
from msgspec.structs import replace

from tests.support.fleet import Workbench
from tests.support.servers import Server
from turnfleet.cli.checks.storage import check_redis
from turnfleet.testing import Fleet
from turnfleet.testing.api import ScriptedAPI
from turnfleet_broker.client.admin import reports

APP = """
from turnfleet import Agent, App, workspace_tools
app = App([Agent("a", model={model!r}, tools=workspace_tools("files", pool="files"))])
"""
SOUND = reports.Server(
    address="a:1",
    version="7.0.15",
    append_only=True,
    append_fsync="always",
    last_write_ok=True,
    eviction_policy="noeviction",
    used_memory=10,
    max_memory=100,
    replicas=0,
)


async def troubles(cli, *flags):
    doctor = await cli.run("doctor", "--json", *flags)
    report = json.loads(doctor.out)
    found = [each for each in report["findings"] if each["level"] != "ok"]
    assert all(each["advice"] for each in found) and doctor.status == (0 if report["ok"] else 1)
    assert "hunter2" not in doctor.out + doctor.err
    return doctor.status, {each["check"]: each["level"] for each in found}


async def test_a_sound_fleet_passes_and_each_fault_is_found(cli, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("redis"), "--maxmemory", "100mb", durable=True) as redis:
        api = ScriptedAPI([], api_key="hunter2")
        async with Fleet(Workbench().app(), api, redis_url=redis.url, namespace="shop") as running:
            cli.use(redis.url, running.settings.namespace)
            cli.env |= {"ANTHROPIC_BASE_URL": running.api.url, "ANTHROPIC_API_KEY": "hunter2"}
            assert await troubles(cli, "--strict") == (0, {})

            redis.client.config_set("appendfsync", "everysec")
            assert await troubles(cli, "--skip", "key") == (0, {"persistence": "warning"})
            assert (await troubles(cli, "--skip", "key", "--strict"))[0] == 1

            await running.drain(running.coordinators[0])
            await running.drain(running.tool_workers[0])
            running.api.api_key = "another"
            redis.client.config_set("appendonly", "no")
            failures = ["persistence", "coordinators", "pools", "key"]
            assert await troubles(cli) == (1, dict.fromkeys(failures, "failure"))

            redis.client.config_set("maxmemory-policy", "allkeys-lru")
            shown = await cli.run("doctor", "--skip", "key")
            assert "✗ eviction" in shown.out and "→ Set `maxmemory-policy noeviction`" in shown.out


async def test_without_redis_the_other_checks_still_run(cli):
    cli.env["PATH"] = str(cli.folder)
    assert await troubles(cli) == (1, {"redis": "failure", "key": "failure", "sandbox": "warning"})
    cli.env["ANTHROPIC_API_KEY"] = "hunter2"
    assert "127.0.0.1 cannot be reached" in (await cli.run("doctor")).out


async def test_given_the_app_it_checks_its_models_pools_and_sandbox(cli, serve):
    running = await serve([])
    cli.env |= {"ANTHROPIC_BASE_URL": running.api.url, "ANTHROPIC_API_KEY": "hunter2"}
    (cli.folder / "agent.py").write_text(APP.format(model="claude-mistyped"))
    shown = (await cli.run("doctor", "agent:app")).out
    for words in "not know the model claude-mistyped", "--pool files", "a command ran in bubblewrap":
        assert words in shown

    cli.env["PATH"] = str(cli.folder)
    assert (await troubles(cli, "agent:app", "--skip", "key"))[1]["sandbox"] == "failure"


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"version": "6.2.14"}, {"version": "failure"}),
        ({"last_write_ok": False}, {"persistence": "failure"}),
        ({"append_fsync": None}, {"persistence": "warning"}),
        ({"append_fsync": "everysec", "replicas": 1}, {}),
        ({"used_memory": 70}, {"memory": "warning"}),
        ({"used_memory": 81}, {"memory": "failure"}),
        ({"max_memory": 0}, {"memory": "warning"}),
    ],
)
def test_each_of_a_clusters_primaries_is_judged(facts, expected):
    servers = [SOUND, replace(SOUND, address="b:2", **facts)]
    findings = check_redis(reports.Checkup(address="a:1", namespace="n", cluster=True, servers=servers))
    found = [each for each in findings if each.level != "ok"]
    assert {each.check: each.level for each in found} == expected
    assert all(each.found.startswith("b:2: ") and each.advice for each in found)
