"""The operator's calls, confined to the key's tenant."""

import json

import aiohttp
import pytest

from tests.admin.helpers import reaches
from tests.gateway.web import ADMIN, HI, ROOT, STRANGER, C
from tests.support.fleet import app, shown, until
from turnfleet import Unavailable
from turnfleet.testing import Fault
from turnfleet_broker.client.admin import Admin, Selection

ALL = {"everything": True}


@pytest.fixture
async def web(serve):
    """Each of two tenants has a conversation "c" whose turn has failed."""
    web = await serve(app(), lambda request: Fault(400) if len(web.running.api.requests) <= 2 else "Hello.")
    for key in ADMIN, STRANGER:
        sent = HI | {"labels": {"customer": "u9"}, "context": {"password": "hush"}}
        assert (await web.result(await web.send(sent, key=key), key=key))["status"] == "failed"
    return web


def admin(web, name, body=None, key=ADMIN):
    return web.ok("POST", f"/v1/admin/{name}", body, key=key)


async def test_an_admin_sees_only_its_own_tenant(web):
    listed = await admin(web, "list", {"labels": {"customer": "u9"}, "state": "failed"})
    assert listed["conversations"] == [await web.ok("GET", "/v1/admin/conversations/c", key=ADMIN)]
    assert listed["conversations"][0]["tenant"] == "default"
    log = await web.ok("GET", "/v1/admin/conversations/c/log", key=ADMIN)
    assert (log["entries"][0]["record"]["type"], "hush" in str(log)) == ("turn_started", False)
    assert (await web.post("/v1/admin/list", {"tenant": "other"}, key=ADMIN)).status == 400

    async with web.stream("/v1/admin/tail", "POST", key=ADMIN) as stream:

        async def both_speak():
            for key in STRANGER, ADMIN:
                await web.result(await web.send(key=key), key=key)
            return stream.response.content.total_bytes > 1000

        await until(both_speak)
        assert {each.tenant for each in await stream.until("result")} == {"default"}


async def test_an_admin_changes_only_its_own_tenant_and_only_on_purpose(web):
    operator, own = web.running.client.admin, [{"tenant": "default", "id": "c"}]
    for name in "pause", "resume", "cancel", "retry", "delete", "dead-letters/retry":
        assert "no condition" in (await web.post(f"/v1/admin/{name}", key=ADMIN)).json["detail"]

    assert (await admin(web, "pause", ALL))["sample"] == own
    assert (await web.result(await web.send(at=f"{C}2", key=STRANGER), key=STRANGER))["status"] == "completed"
    assert (await admin(web, "retry", {"state": "failed", "dry_run": True}, STRANGER))["count"] == 1
    turn = await web.send()
    assert (await admin(web, "cancel", ALL | {"because": "enough"}))["sample"] == own
    assert (await web.result(turn))["reason"] == "enough"

    await operator.pause(Selection(tenant="other"))
    await operator.pause(Selection(agent="a"))
    assert "other" not in str(await admin(web, "resume", ALL))
    assert len((await operator.status()).pauses) == 2
    assert (await admin(web, "delete", {"conversations": ["c", "c2"]}))["sample"] == own
    assert {each.tenant for each in (await operator.conversations()).conversations} == {"other"}


async def test_a_dry_run_that_is_asked_for_in_the_wrong_place_deletes_nothing(web):
    refused = await web.post("/v1/admin/delete?dry_run=true", ALL, key=ADMIN)
    assert (refused.status, "'dry_run'" in refused.json["detail"]) == (400, True)
    assert await web.running.client.exists("c")


async def test_a_failed_turn_is_retried(web):
    assert (await admin(web, "retry", {"agent": "a"}))["count"] == 1
    async with web.stream(f"{C}/events") as stream:
        await stream.until("result")
        assert shown(await stream.until("result")) == "Hello."


async def test_dead_letters_are_their_tenants(web, real_redis):
    for tenant in "default", "other":
        real_redis.client.xadd(f"{web.running.settings.namespace}:intake", {"tenant": tenant, "agent": "a"})

    async def letters(key):
        return (await admin(web, "dead-letters/list", key=key))["letters"]

    await until(lambda: letters(STRANGER))
    (own,), (others,) = await letters(ADMIN), await letters(STRANGER)
    assert (await web.post("/v1/admin/dead-letters/retry", {"ids": [others["id"]]}, key=ADMIN)).status == 404
    assert (await admin(web, "dead-letters/retry", {"ids": [own["id"]]}))["count"] == 1


async def test_context_and_imports_are_for_operators(web):
    plain = (await web.post("/v1/admin/export", key=ADMIN)).content
    assert (json.loads(plain)["tenant"], b"hush" in plain) == ("default", False)
    assert (await web.post("/v1/admin/export", {"with_context": True}, key=ADMIN)).status == 403
    whole = (await web.post("/v1/admin/export", {"with_context": True}, key=ROOT)).content
    transcript = await web.ok("GET", f"{C}/messages")
    assert b"hush" in whole

    await web.ok("DELETE", C)
    assert (await web.post("/v1/admin/export", key=ADMIN)).content == b""
    assert (await web.ok("POST", "/v1/admin/import", data=whole, key=ROOT))["count"] == 1
    assert await web.ok("GET", f"{C}/messages") == transcript
    others = (await web.post("/v1/admin/export", key=STRANGER)).content
    assert "of tenant 'other'" in (await web.post("/v1/admin/import", data=others, key=ROOT)).json["detail"]
    assert (await web.ok("GET", "/v1/admin/status", key=ROOT))["states"]["failed"] == 2
    assert (await web.ok("GET", "/v1/admin/checkup", key=ROOT))["exists"]


async def test_an_export_that_fails_halfway_cannot_pass_for_whole(web, monkeypatch):
    async def export(*_, **__):
        yield b"{}\n"
        raise Unavailable("Redis has gone")

    monkeypatch.setattr(Admin, "export", export)
    with pytest.raises(aiohttp.ClientPayloadError):
        await web.post("/v1/admin/export", key=ADMIN)


@pytest.mark.parametrize("conditions", [{}, {"agent": "a"}, {"conversations": ["c"]}], ids=["tenant", "agent", "name"])
@pytest.mark.parametrize("pausers", [(ROOT,), (ADMIN, ROOT), (ROOT, ADMIN)], ids=["alone", "second", "first"])
async def test_an_admin_cannot_lift_an_operators_pause(web, conditions, pausers):
    for key in pausers:
        await admin(web, "pause", conditions or ALL, key)
    turn = await web.send()

    for again in ALL, {"conversations": ["c"]}:
        assert "still holds 1 of them" in (await admin(web, "resume", again))["notes"][-1]
    await reaches(web.running.client, "paused")
    assert (await admin(web, "resume", ALL, ROOT))["count"] == 1
    assert (await web.result(turn))["status"] == "completed"


@pytest.mark.parametrize("conditions", [ALL, {"conversations": ["c"]}], ids=["rule", "name"])
@pytest.mark.parametrize("key", [ADMIN, ROOT], ids=["admin", "operator"])
async def test_an_admins_pause_holds_until_either_lifts_it(web, conditions, key):
    await admin(web, "pause", conditions)
    turn = await web.send()
    await reaches(web.running.client, "paused")

    assert (await admin(web, "resume", conditions, key))["count"] == 1
    assert (await web.result(turn))["status"] == "completed"


async def test_an_admin_cannot_use_up_the_rules_of_others(web):
    answers = [await web.post("/v1/admin/pause", {"labels": {"n": str(n)}}, key=ADMIN) for n in range(11)]
    assert [each.status for each in answers] == [200] * 10 + [400]
    await admin(web, "pause", ALL, STRANGER)

    operator = web.running.client.admin
    for number in range(89):
        await operator.pause(Selection(tenant=f"t{number}"), as_tenant=True)
    assert (await web.post("/v1/admin/pause", {"agent": "a"}, key=STRANGER)).status == 400
    await operator.pause(Selection(tenant="default"))
