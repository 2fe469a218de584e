"""Sending turns, and what else a plain key can do."""

import asyncio
import base64
import json
import os
import re
from pathlib import Path

from tests.gateway.web import APPROVER, HI, PLAIN, STREAM, C, gauge, path_of
from tests.support.fleet import app, shown, until
from tests.support.servers import require
from turnfleet import ToolContext, caller_tool, tool, workspace_tools
from turnfleet.testing import Call, Reply


async def test_the_guides_curl_example_sends_a_turn_and_reads_its_result(serve):
    require("curl")
    web = await serve(app(name="support"), ["It arrives on Friday."])
    script = re.search(r"```sh\n(.*?)```", (Path(__file__).parents[2] / "docs/http.md").read_text(), re.DOTALL)[1]
    env = {"PATH": os.environ["PATH"], "GATEWAY": web.url, "KEY": PLAIN}

    shell = await asyncio.create_subprocess_exec("sh", "-ec", script, env=env, stdout=asyncio.subprocess.PIPE)
    events, _, turn = (await shell.communicate())[0].decode().rpartition("\n\n")

    assert shell.returncode == 0
    assert re.findall("^event: (.*)", events, re.MULTILINE)[-2:] == ["message", "result"]
    assert json.loads(turn)["result"]["text"] == "It arrives on Friday."


async def test_a_turn_is_accepted_before_any_worker_runs_and_later_has_its_whole_result(serve):
    web, counted = (
        await serve(app(), coordinators=0),
        gauge("turnfleet_gateway_requests_total", operation="send", status="202"),
    )

    turn = await web.send()
    assert (await web.get(turn)).json == {"id": turn[-24:], "conversation": "c", "status": "queued", "result": None}
    assert (await web.post(f"{C}/turns?wait=0.01", HI)).status == 202
    await web.running.add_coordinator()

    result = await web.result(turn)
    assert (result["status"], result["text"], result["denials"], result["output"]) == ("completed", "Hello.", [], None)
    assert (await web.post(f"{C}/turns?wait=30", HI)).json["result"]["text"] == "Hello."
    assert gauge("turnfleet_gateway_requests_total", operation="send", status="202") == counted + 2


async def test_an_idempotency_key_gives_the_same_turn_by_every_way_in(serve):
    web, keyed = await serve(app()), {"Idempotency-Key": "clé 1"}
    turn = await web.running.client.send("a", "hi", conversation="c", idempotency_key="clé 1")

    assert (await web.post(f"{C}/turns", HI, headers=keyed)).json["id"] == turn.id
    assert (await web.post(f"{C}/turns?wait=30", HI, headers=keyed)).json["id"] == turn.id
    events = await web.events(f"{C}/turns", method="POST", body=HI, headers=keyed | STREAM)
    again = await web.events(
        f"{C}/turns", method="POST", body=HI, headers=keyed | STREAM | {"Last-Event-ID": events[0].id}
    )

    assert (shown(events), again) == ("Hello.", events[1:])
    assert len(web.running.api.requests) == 1
    assert len({(await web.ok("POST", "/v1/turns", HI, headers=keyed))["conversation"] for _ in range(2)}) == 1


async def test_any_text_is_an_id(serve):
    web = await serve(app())
    for id in ["a/b", "a%2Fb", "/", "//x//", "..", "a/turns", "?#& +;", "日本\n\0", "é" * 128]:
        for query in "", "?wait=0":
            turn = await web.ok("POST", f"{path_of(id)}/turns{query}", HI | {"input": repr(id)})
            assert turn["conversation"] == id
        await web.result(await web.send(at=path_of(id)))
        assert [each.text for each in (await web.running.client.messages(id)).messages[:4:2]] == [repr(id)] * 2


async def test_every_option_of_a_send_reaches_the_turn(serve):
    @tool(read_only=True)
    def whoami(ctx: ToolContext) -> str:
        """Say who asks."""
        return ctx.context["customer"]

    web = await serve(app(whoami), [Reply(Call("whoami")), "Done."])
    options = {
        "context": {"customer": "u9"},
        "labels": {"plan": "gold"},
        "hidden": ["a hidden note"],
        "history": [{"role": "user", "content": "earlier"}, {"role": "assistant", "content": "indeed"}],
        "attachments": [{"name": "a.txt", "data": base64.b64encode(b"attached words").decode()}],
    }
    await web.result(await web.send(HI | options))

    request = web.running.api.requests[-1]
    assert all(words in json.dumps(request.messages) for words in ("a hidden note", "earlier", "attached words"))
    assert request.results[0].text == "u9"
    assert (await web.running.client.admin.conversation("c", tenant="default")).labels == {"plan": ["gold"]}


async def test_a_dropped_connection_cancels_nothing_and_frees_its_place(serve):
    go_on = asyncio.Event()
    web = await serve(app(), lambda _: Reply("One, ", go_on, "two."))
    waiting = asyncio.create_task(web.post(f"{path_of('d')}/turns?wait=600", HI, headers={"Idempotency-Key": "k"}))
    async with web.stream(f"{C}/turns", "POST", body=HI, headers=STREAM) as stream:
        await stream.until("text")
        await until(lambda: len(web.running.api.requests) == 2)
        assert (gauge("turnfleet_slots_used", role="gateway"), gauge("turnfleet_gateway_streams")) == (2, 1)
        stream.response.close()
    waiting.cancel()

    await until(lambda: gauge("turnfleet_slots_used", role="gateway") == gauge("turnfleet_gateway_streams") == 0)
    go_on.set()
    for turn in stream.response.headers["Location"], await web.send(at=path_of("d"), headers={"Idempotency-Key": "k"}):
        assert (await web.result(turn))["text"] == "One, two."


async def test_turns_can_be_withdrawn_and_cancelled(serve):
    web = await serve(app(), lambda _: Reply("Well", asyncio.Event()))
    running, second, third, fourth = [await web.send() for _ in range(4)]
    await until(lambda: web.running.api.requests)

    assert await web.ok("POST", f"{running}/withdraw") == {"stopped": False}
    assert await web.ok("POST", f"{second}/withdraw") == {"stopped": True}
    assert await web.ok("POST", f"{third}/cancel", {"reason": "not this"}) == {"stopped": True}
    assert await web.ok("POST", f"{C}/cancel", {"reason": "none"}) == {"turns": 2}
    reasons = [(await web.result(turn))["reason"] for turn in (running, second, third, fourth)]
    assert reasons == ["none", "the caller withdrew the message", "not this", "none"]


async def test_a_conversation_can_be_paged_forked_compacted_and_deleted(serve):
    web = await serve(app())
    first, last = await web.send(), await web.send()
    await web.result(last)
    await web.ok("PUT", f"{C}/model", {"model": None})
    assert (await web.call("PUT", f"{C}/model", {"model": "another"})).status == 400

    page = await web.ok("GET", f"{C}/messages?limit=3")
    rest = await web.ok("GET", f"{C}/messages?after={page['cursor']}")
    assert [(len(each["messages"]), each["more"]) for each in (page, rest)] == [(2, True), (2, False)]
    assert await web.ok("POST", f"{C}/fork", {"turn": first[-24:], "into": "x/y"}) == {"conversation": "x/y"}
    assert (await web.ok("GET", f"{path_of('x/y')}/messages"))["messages"] == page["messages"]
    compacting = await web.ok("POST", f"{C}/compact")
    assert (await web.result(f"{C}/turns/{compacting['id']}"))["status"] == "completed"

    assert [(await web.call(method, C)).status for method in ("GET", "DELETE", "GET", "DELETE")] == [200, 204, 404, 404]


async def test_a_person_takes_over_and_hands_back(serve):
    web = await serve(app())
    await web.result(await web.send())

    await web.ok("POST", f"{C}/handover", {"by": "bo"})
    said = await web.ok("POST", f"{C}/say", {"text": "This is Bo.", "by": "bo"}, key=APPROVER)
    await web.result(f"{C}/turns/{said['id']}")
    await web.ok("POST", f"{C}/handback", {"note": "Be kind."}, key=APPROVER)
    await web.result(await web.send())

    assert all(words in json.dumps(web.running.api.requests[-1].messages) for words in ("This is Bo.", "Be kind."))


async def test_a_caller_runs_a_tool(serve):
    web = await serve(app(caller_tool("door", "Open.", {"type": "object"})), [Reply(Call("door")), "Done."])
    async with web.stream(f"{await web.send()}/events") as stream:
        call = (await stream.until("tool_requested"))[-1].call_id
        await web.ok("POST", f"{C}/calls/{call}/respond", {"value": "stuck", "is_error": True})
        ended = (await stream.until("tool_result"))[-1]

    assert (ended.outcome, ended.content) == ("error", "stuck")


async def test_files_come_back_as_they_were_put(serve, tmp_path):
    web, file = await serve(app(*workspace_tools(tmp_path, sandbox=None))), f"{C}/files/data%2Fa%20b.html"
    for content in b"<script>\xff\0", b"":
        await web.ok("PUT", file, data=content, key=APPROVER, headers={"Turnfleet-Context": '{"a": 1}'})
        answer = await web.get(file, key=APPROVER)
        assert (answer.content, answer.headers["Content-Type"]) == (content, "application/octet-stream")

    assert (await web.get(f"{C}/files/..%2F..%2Fx", key=APPROVER)).status == 400
    assert (await web.call("PUT", file, key=APPROVER, headers={"Turnfleet-Context": "[]"})).status == 400
