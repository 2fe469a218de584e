import pytest


@pytest.mark.parametrize(
    "command", ["--help", "send shop Hi --no-wait", "cancel c1", "show c1", "doctor --skip key --skip sandbox"]
)
async def test_quick_commands_load_nothing_heavy(cli, real_redis, namespace, command):
    cli.use(real_redis.url, namespace)
    cli.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = {
        line.rpartition("|")[2].strip() for line in (await cli.run(*command.split(), fresh=True)).err.splitlines()
    }

    assert "click" in imported
    assert not imported & {"anthropic", "aiohttp", "fakeredis", "prometheus_client", "watchfiles", "turnfleet_worker"}
