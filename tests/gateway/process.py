"""The gateway as a real process."""

import os
from contextlib import asynccontextmanager

from msgspec.structs import asdict

from tests.support.processes import Process
from turnfleet.cli.children import as_variables


@asynccontextmanager
async def gateway_process(target, settings, *flags, port=0, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("ANTHROPIC_", "TURNFLEET_"))}
    env |= as_variables(**asdict(settings), metrics_port=0, **variables)
    with Process(["gateway", target, "--port", str(port), *flags], env) as process:
        await process.started()
        process.port = (await process.said("listening"))["port"]
        process.url = f"http://127.0.0.1:{process.port}"
        yield process
