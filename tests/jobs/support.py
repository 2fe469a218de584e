"""The `jobs` role in the test's event loop, and an endpoint for its webhooks."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiohttp import web

from tests.support.fleet import MODEL, until
from turnfleet import Agent
from turnfleet_broker.embedded import LOOPBACK

AGENTS = [Agent("a", model=MODEL)]
SECRET = "whsec_" + base64.b64encode(b"a secret that only the tests use").decode()


@asynccontextmanager
async def running_jobs(running, app=None, **options):
    role = (app or running.app).jobs(running.settings, **options)
    task = asyncio.create_task(role.run())
    try:
        await until(lambda: role.started.is_set() or (task.done() and task.result()))
        yield role
    finally:
        role.drain()
        await task


class Received(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def data(self):
        return json.loads(self.body)["data"]


class Endpoint:
    """Gives the `answers` in order, and then `otherwise`. Each is a status, a response, or an async function."""

    def __init__(self):
        self.received, self.answers, self.otherwise = [], [], 204

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, 0).start()
        self.url = f"http://{LOOPBACK}:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def got(self, count, timeout=20):
        await until(lambda: len(self.received) >= count, timeout)
        return self.received

    async def _handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.received.append(Received(request.path, headers, await request.read()))
        answer = self.answers.pop(0) if self.answers else self.otherwise
        answer = await answer(request) if callable(answer) else answer
        return web.Response(status=answer) if isinstance(answer, int) else answer


async def hang(_):
    await asyncio.Event().wait()
