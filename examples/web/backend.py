"""Your side of the chat: it knows who the visitor is, and it alone has the API key.

It passes messages on and hands out read tokens. Replies go from the gateway straight to the browser.
"""

import hashlib
import os
import secrets
from pathlib import Path

from aiohttp import ClientError, ClientSession, web


def make_backend(gateway: str, key: str) -> web.Application:
    async def page(request: web.Request) -> web.StreamResponse:
        response = web.FileResponse(Path(__file__).with_name("index.html"), headers={"Cache-Control": "no-store"})
        if "session" not in request.cookies:
            response.set_cookie("session", secrets.token_urlsafe(), httponly=True, samesite="Strict")
        return response

    async def token(request: web.Request) -> web.Response:
        conversation = conversation_of(request)
        issued = await call(f"{conversation}/read-tokens", {})
        return web.json_response({"url": f"{conversation}/visible", "token": issued["token"]})

    async def send(request: web.Request) -> web.Response:
        match await request.json():
            case {"id": str(id), "text": str(text)} if id.isalnum():
                # The page chooses the words, and nothing else: not the agent, the conversation or the context.
                turn = {"agent": "support", "input": text, "context": {"customer": customer_of(request)}}
                await call(f"{conversation_of(request)}/turns", turn, {"Idempotency-Key": id})
                return web.Response(status=204)
        raise web.HTTPBadRequest(text="expected an id and a text")

    def conversation_of(request: web.Request) -> str:
        return f"{gateway}/v1/conversations/chat-{customer_of(request)}"

    async def call(url: str, body: dict, headers: dict[str, str] | None = None) -> dict:
        try:
            async with (
                ClientSession(headers={"Authorization": f"Bearer {key}"}) as session,
                session.post(url, json=body, headers=headers) as response,
            ):
                answer = await response.json(content_type=None)
        except ClientError:
            raise web.HTTPServiceUnavailable from None
        if response.status in (429, 503):
            raise web.HTTPServiceUnavailable
        if not response.ok:
            raise web.HTTPBadRequest(text=answer["detail"])
        return answer

    backend = web.Application()
    backend.add_routes([web.get("/", page), web.post("/token", token), web.post("/messages", send)])
    return backend


def customer_of(request: web.Request) -> str:
    """A real app looks its signed-in user up here."""
    if "session" not in request.cookies:
        raise web.HTTPUnauthorized
    return hashlib.sha256(request.cookies["session"].encode(errors="replace")).hexdigest()[:24]


if __name__ == "__main__":
    backend = make_backend(os.getenv("GATEWAY", "http://127.0.0.1:8000"), os.getenv("KEY", ""))
    web.run_app(backend, host="127.0.0.1", port=8080)
