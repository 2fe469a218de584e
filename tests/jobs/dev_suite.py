"""`make test-jobs`: `dev` runs an app's schedules and webhooks with its other roles."""

from pathlib import Path

from tests.cli.conftest import cli  # noqa: F401
from tests.jobs.support import SECRET, Endpoint


async def test_dev_delivers_the_result_of_a_scheduled_turn(cli, real_redis, namespace):  # noqa: F811
    cli.use(real_redis.url, namespace)
    async with Endpoint() as endpoint:
        cli.env |= {"ENDPOINT": endpoint.url, "SECRET": SECRET, "PYTHONPATH": str(Path(__file__).parents[2])}
        (cli.folder / "agent.py").write_text("from tests.jobs.app import scheduled as app\n")
        await cli.start("dev", "agent:app", "--scripted", "--port", "0", fresh=True).prints("Ready: a")

        assert (await endpoint.got(1))[0].data["result"]["text"] == "You said: go"
