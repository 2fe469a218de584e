"""What a web page can see, and for how long."""

import asyncio
import base64

from tests.gateway.web import APPROVER, HI, KEYS, ORIGIN, PLAIN, STRANGER, C, path_of
from tests.support.fleet import app, shown, until
from turnfleet import Ask, Permissions, ToolContext, tool
from turnfleet.gateway import access
from turnfleet.testing import Call, Fault, Reply, Thinking


async def token_for(web, at=C, seconds=60, **options):
    return (await web.ok("POST", f"{at}/read-tokens", {"seconds": seconds}, **options))["token"]


async def test_a_token_shows_visible_text_and_status_and_nothing_else(serve):
    @tool
    def secret_tool(ctx: ToolContext, what: str) -> str:
        """Secret."""
        ctx.progress("secret progress")
        return "secret result"

    calls = Call("secret_tool", {"what": "secret a"}), Call("secret_tool", {"what": "secret b"})
    script = [Reply(Thinking("secret thought"), "Looking. ", *calls), "Found.", Fault(400, message="secret fault")]
    policy = Permissions(can_use_tool=lambda *_: Ask("secret reason"))
    web = await serve(app(secret_tool, permissions=policy, commands=["/cost"]), script)
    token, attached = await token_for(web), [{"name": "secret", "data": base64.b64encode(b"secret file").decode()}]

    async with web.stream(f"{C}/visible/events?token={token}", key=None) as stream:  # before the first turn
        await web.send(HI | {"hidden": ["secret note"], "context": {"a": "secret"}, "attachments": attached})
        events = await stream.until("status") + await stream.until("status")
        one, two = (each.call_id for each in await web.running.client.approvals())
        await web.ok("POST", f"{C}/calls/{one}/approve", {"by": "secret name"}, key=APPROVER)
        await web.ok("POST", f"{C}/calls/{two}/deny", {"reason": "secret denial"}, key=APPROVER)
        events += await stream.until("result")
        assert "$" in shown(await web.events(f"{await web.send(HI | {'input': '/cost'})}/events"))
        await web.result(await web.send())
        await web.ok("POST", f"{C}/handover", {"reason": "secret handover"})
        await web.ok("POST", f"{C}/say", {"text": "A person.", "by": "secret name"}, key=APPROVER)
        for _ in range(3):
            events += await stream.until("result")
    page = await web.ok("GET", f"{C}/visible/messages", key=token)

    for word in "secret", "$", "usage", "cost_usd", "claude":
        assert word not in f"{events} {page}"
    assert shown(events) == "Looking. Found."
    codes = {event.code for event in events if event.type == "status"}
    assert codes - {"queued"} == {"waiting_for_approval", "approved", "denied", "working", "handed_over"}
    assert [event.status for event in events if event.type == "result"] == ["completed"] * 2 + ["failed", "completed"]
    assert [(each["text"], each["by_person"]) for each in page["messages"]] == [
        *((text, False) for text in ("hi", "Looking. ", "Found.", "/cost", "hi")),
        ("A person.", True),
    ]


async def test_a_token_is_for_one_conversation_of_one_tenant_and_cannot_be_changed(serve):
    web = await serve(app())
    await web.result(await web.send())
    token = await token_for(web)
    issuer, expiry, signature = token.split(".")
    strangers = await token_for(web, key=STRANGER)

    assert len((await web.ok("GET", f"{C}/visible/messages", key=token))["messages"]) == 2
    assert (await web.ok("GET", f"{C}/visible/messages", key=strangers))["messages"] == []
    for wrong in (
        await token_for(web, path_of("c/")),
        f"{issuer}.{int(expiry) + 1}.{signature}",
        f"{issuer}.{strangers.partition('.')[2]}",
        f"{issuer}.{expiry}.",
    ):
        assert (await web.get(f"{C}/visible/messages", key=wrong)).status == 401
    assert (await web.post(f"{C}/read-tokens", {"seconds": 3601})).status == 400


async def test_a_token_works_on_any_gateway_of_its_namespace_that_still_has_its_key(serve, fleet, gateway):
    web = await serve(app(), coordinators=0)
    replica = await gateway(web.running)
    rotated = await gateway(web.running, api_keys=KEYS.replace(PLAIN, "another-key-altogether"))
    elsewhere = await gateway(await fleet(app(), coordinators=0))
    path = f"{C}/visible/messages?token={await token_for(web)}"

    assert [(await each.get(path, key=None)).status for each in (replica, rotated, elsewhere)] == [200, 401, 401]


async def test_a_page_may_add_to_the_query_as_libraries_do(serve):
    web = await serve(app(), coordinators=0)
    await web.ok("GET", f"{C}/visible/messages?_=1", key=await token_for(web))


async def test_a_stream_ends_when_its_token_expires(serve):
    web = await serve(app(), [Reply("Well", asyncio.Event())])
    await web.send()
    seconds = 0.2
    while True:  # until the token lasts long enough to be let in
        path = f"{C}/visible/events?token={await token_for(web, seconds=seconds)}"
        if (await web.get(path, key=None)).status == 200:
            break
        seconds *= 4

    refused = await web.get(path, key=None, headers={"Origin": ORIGIN})
    assert (refused.status, refused.json["detail"]) == (401, "the read token has expired")
    assert refused.headers["Access-Control-Allow-Origin"] == ORIGIN


async def test_one_visitor_cannot_fill_the_gateway(serve, monkeypatch):
    monkeypatch.setattr(access, "MAX_TOKEN_READERS", 1)
    web = await serve(app(), coordinators=0)
    token = await token_for(web)

    async def is_let_in():
        return (await web.get(f"{C}/visible/messages", key=token)).status == 200

    async with web.stream(f"{C}/visible/events", key=token):
        assert (await web.get(f"{C}/visible/events", key=await token_for(web))).status == 429
        await web.ok("GET", f"{C}2/visible/messages", key=await token_for(web, f"{C}2"))
    await until(is_let_in)


async def test_only_the_allowed_origins_can_read_and_only_with_a_token(serve):
    web = await serve(app(), coordinators=0)
    await web.send()
    token, path = await token_for(web), f"{C}/visible/messages"

    async def shared(method, path, key, origin):
        answer = await web.call(method, path, key=key, headers={"Origin": origin})
        return answer.status, answer.headers.get("Access-Control-Allow-Origin")

    assert await shared("GET", path, token, ORIGIN) == (200, ORIGIN)
    assert await shared("OPTIONS", path, None, ORIGIN) == (204, ORIGIN)
    assert await shared("GET", path, token, f"{ORIGIN}.evil.example") == (403, None)
    assert await shared("GET", f"{C}/messages", PLAIN, ORIGIN) == (200, None)
    assert await shared("OPTIONS", f"{C}/messages", None, ORIGIN) == (204, None)
