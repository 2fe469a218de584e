"""A gateway in the test's event loop, and a caller who checks every answer against the OpenAPI document."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from types import SimpleNamespace
from urllib.parse import quote

import aiohttp
import jsonschema
from prometheus_client import REGISTRY
from yarl import URL

from turnfleet.gateway import Gateway

PLAIN, APPROVER, ADMIN, ROOT, STRANGER = (f"secret-key-of-{who}" for who in ("plain", "bo", "admin", "root", "other"))
KEYS = (
    f"{PLAIN}=default,{APPROVER}=default:approve,{ADMIN}=default:admin,{ROOT}=default:approve+admin+fleet,"
    f"{STRANGER}=other:approve+admin"
)
ORIGIN = "https://shop.example"
STREAM = {"Accept": "text/event-stream"}
C = "/v1/conversations/c"
HI = {"agent": "a", "input": "hi"}


def path_of(conversation):
    return f"/v1/conversations/{quote(conversation, '')}"


def gauge(name, **labels):
    return REGISTRY.get_sample_value(name, labels) or 0


class Web:
    document = None

    def __init__(self, url, session):
        self.url, self.session = url, session

    def open(self, method, path, body=None, key=PLAIN, headers=None, **options):
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        return self.session.request(method, URL(self.url + path, encoded=True), json=body, headers=headers, **options)

    async def call(self, method, path, body=None, **options):
        async with self.open(method, path, body, **options) as response:
            content = await response.read()
        data = json.loads(content) if response.content_type.endswith("json") else None
        if (declared := await self._declared(method, path, response)) and data is not None:
            self._check(declared["schema"], data)
        return SimpleNamespace(status=response.status, headers=response.headers, json=data, content=content)

    def get(self, path, **options):
        return self.call("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.call("POST", path, body, **options)

    async def ok(self, method, path, body=None, **options):
        answer = await self.call(method, path, body, **options)
        assert answer.status < 300, answer
        return answer.json

    async def send(self, body=HI, at=C, **options):
        """Returns the turn's path."""
        answer = await self.post(f"{at}/turns", body, **options)
        assert answer.status == 202, answer
        return answer.headers["Location"]

    async def result(self, turn, **options):
        return (await self.ok("GET", f"{turn}?wait=30", **options))["result"]

    @asynccontextmanager
    async def stream(self, path, method="GET", **options):
        async with self.open(method, path, **options) as response:
            assert (response.status, response.content_type) == (200, "text/event-stream"), await response.text()
            schema = (await self._declared(method, path, response))["schema"]["properties"]["data"]["contentSchema"]
            yield Stream(response, lambda data: self._check(schema, data))

    async def events(self, path, **options):
        async with self.stream(path, **options) as stream:
            return await stream.rest()

    async def operations(self):
        if not Web.document:
            async with self.open("GET", "/openapi.json", key=None) as response:
                Web.document = await response.json()
        return [
            (method.upper(), path, operation)
            for path, methods in Web.document["paths"].items()
            for method, operation in methods.items()
        ]

    async def _declared(self, method, path, response):
        for its_method, template, operation in await self.operations():
            if its_method == method and re.fullmatch(re.sub("{.*?}", "[^/]+", template), path.partition("?")[0]):
                declared = operation["responses"][str(response.status)]
                return declared["content"][response.content_type] if "content" in declared else None
        return None

    def _check(self, schema, data):
        jsonschema.Draft202012Validator(schema | {"components": Web.document["components"]}).validate(data)


class Stream:
    def __init__(self, response, check):
        self.response, self._check = response, check

    async def next(self):
        """None at the end."""
        while block := await self.response.content.readuntil(b"\n\n"):
            fields = dict(line.split(": ", 1) for line in block.decode().split("\n") if line)
            if "data" in fields:
                data = json.loads(fields["data"])
                self._check(data)
                assert (data.get("id"), data.get("type", fields["event"])) == (fields.get("id"), fields["event"])
                return SimpleNamespace(**{"type": fields["event"]} | data)
        return None

    async def until(self, type):
        events = []
        while not events or events[-1].type != type:
            events.append(await self.next())
            assert events[-1], f"the stream ended without {type}: {events}"
        return events

    async def rest(self):
        events = []
        while event := await self.next():
            events.append(event)
        return events


@asynccontextmanager
async def calling(url):
    async with aiohttp.ClientSession(read_bufsize=8 << 20) as session:
        yield Web(url, session)


@asynccontextmanager
async def serving(app, settings, api_keys=KEYS, **options):
    role = Gateway(app, settings, port=0, api_keys=api_keys, origins=[ORIGIN], **options)
    task, started = asyncio.create_task(role.run()), asyncio.create_task(role.started.wait())
    try:
        await asyncio.wait([task, started], return_when=asyncio.FIRST_COMPLETED)
        assert not task.done(), task.result()
        async with calling(role.url) as web:
            web.role, web.task = role, task
            yield web
    finally:
        task.cancel()
        started.cancel()
        await asyncio.wait([task, started])
