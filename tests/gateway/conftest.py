from contextlib import AsyncExitStack

import pytest

from tests.gateway.web import serving


@pytest.fixture
async def gateway(fleet):
    """`await gateway(running)` serves a fleet over HTTP. It stops before the fleet does."""
    async with AsyncExitStack() as stack:
        yield lambda running, **options: stack.enter_async_context(serving(running.app, running.settings, **options))


@pytest.fixture
def serve(fleet, gateway):
    """`await serve(app, script)` starts both. The fleet is at `.running`."""

    async def start(app, script=lambda _: "Hello.", **options):
        web = await gateway(running := await fleet(app, script, **options))
        web.running = running
        return web

    return start
