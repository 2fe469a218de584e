"""Short ways to write requests and to send them."""

import asyncio
import base64
import json
import struct

import httpx2

MODEL = "claude-sonnet-5-6"
HAIKU = "claude-haiku-5-5"


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def body(*messages, **options):
    return {"model": MODEL, "max_tokens": 100, "messages": list(messages or [user("hi")]), **options}


def message(role, blocks):
    return {"role": role, "content": [text(block) if isinstance(block, str) else block for block in blocks]}


def user(*blocks):
    return message("user", blocks)


def assistant(*blocks):
    return message("assistant", blocks)


def system(*blocks):
    return message("system", blocks)


def text(value, **fields):
    return {"type": "text", "text": value, **fields}


def marked(value, ttl="5m"):
    return text(value, cache_control={"type": "ephemeral", "ttl": ttl})


def call(id="a", **fields):
    return {"type": "tool_use", "id": id, "name": "look", "input": {}, **fields}


def result(id="a", **fields):
    return {"type": "tool_result", "tool_use_id": id, **fields}


def tool(name="look", **fields):
    return {"name": name, "input_schema": {"type": "object"}, **fields}


def image(width=1, height=1, format="png"):
    webp = b"RIFF\0\0\0\0WEBP"
    less_one = (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")
    header = {
        "png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height),
        "gif": b"GIF89a" + struct.pack("<HH", width, height),
        "jpeg": b"\xff\xd8\xff\xe0\0\4..\xff\xff\xc0\0\x11\x08" + struct.pack(">HH", height, width),
        "webp lossy": webp + b"VP8 " + bytes(10) + struct.pack("<HH", width, height),
        "webp lossless": webp + b"VP8L" + bytes(5) + struct.pack("<I", (width - 1) | (height - 1) << 14),
        "webp extended": webp + b"VP8X" + bytes(8) + less_one,
    }[format]
    return raw_image(base64.b64encode(header).decode(), f"image/{format.split()[0]}")


def raw_image(data, media_type="image/png"):
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


async def post(client, request, beta=None, stream=False):
    """Send a body untouched, so that the SDK's own checks hide nothing."""
    content = request if isinstance(request, bytes) else json.dumps(request).encode()
    options = {"headers": {"anthropic-beta": beta} if beta else {}}
    return await client.post("/v1/messages", cast_to=httpx2.Response, content=content, options=options, stream=stream)


async def create(client, request, beta=None):
    return (await post(client, request, beta)).json()


async def events(client):
    response = await post(client, body(stream=True), stream=True)
    return [json.loads(line[5:]) async for line in response.aiter_lines() if line.startswith("data:")]


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.001)
