import os
import socket

import pytest

from tests.cli.running import Running


class Cli:
    """Runs commands in the test's folder. Unless told otherwise, Redis and the model are a closed port of ours."""

    def __init__(self, folder, closed_port):
        self.folder, self.started = folder, []
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("TURNFLEET_", "ANTHROPIC_"))} | {
            "HOME": str(folder),  # where the SDK looks for a profile
            "XDG_CONFIG_HOME": str(folder),
            "TERM": "dumb",
            "TURNFLEET_REDIS_URL": f"redis://:hunter2@127.0.0.1:{closed_port}",
            "TURNFLEET_METRICS_PORT": "0",
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{closed_port}",
        }

    def use(self, redis_url, namespace):
        self.env |= {"TURNFLEET_REDIS_URL": redis_url, "TURNFLEET_NAMESPACE": namespace}

    def start(self, *arguments, cwd=None, **options):
        self.started.append(Running(arguments, cwd or self.folder, self.env, **options))
        return self.started[-1]

    async def run(self, *arguments, **options):
        return await self.start(*arguments, **options).ended()


@pytest.fixture
def cli(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cli = Cli(tmp_path, closed.getsockname()[1])
        yield cli
        for each in cli.started:
            each.kill()


@pytest.fixture
def serve(cli, fleet):
    """`await serve(script)` runs an agent "shop" in this process, and points the commands at it."""
    from turnfleet import Agent, App, ToolContext, tool

    @tool(read_only=True)
    async def whoami(ctx: ToolContext, suffix: str = "") -> str:
        """Say who is asking."""
        return f"{ctx.tenant}/{ctx.context.get('customer')}{suffix}"

    async def start(script, **options):
        app = App([Agent("shop", model="claude-sonnet-5-6", tools=[whoami], commands=["/help"], max_steps=3)])
        running = await fleet(app, script, **options)
        cli.use(running.settings.redis_url, running.settings.namespace)
        return running

    return start
