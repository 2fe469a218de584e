"""What a release has stored must open in every later one. A sample is never made again; a new format adds one."""

import json
from pathlib import Path

import pytest

from tests.admin.helpers import ids, stored
from tests.stored.story import APP, CONVERSATION, CUSTOMER, PAUSED
from tests.support.fleet import log_of
from turnfleet import Selection
from turnfleet_broker.records import FORMAT, Corrupt


def restore(redis, sample, namespace):
    for stored_key, (kind, value) in json.loads(sample.read_text(encoding="utf-8")).items():
        key = f"{namespace}:{stored_key.partition(':')[2]}"
        if kind == "stream":
            for entry_id, fields in value:
                redis.xadd(key, fields, id=entry_id)
        elif kind == "hash":
            redis.hset(key, mapping=value)
        elif kind == "zset":
            redis.zadd(key, value)
        else:
            (redis.rpush if kind == "list" else redis.sadd)(key, *value)


@pytest.fixture(autouse=True, params=range(1, FORMAT + 1))
def sample(request, real_redis, namespace):
    restore(real_redis.client, Path(__file__).with_name(f"format-{request.param}.json"), namespace)


async def test_a_stored_conversation_opens_whole_and_goes_on(fleet, namespace):
    running = await fleet(APP, ["Refunded again.", "You are welcome."], namespace=namespace)
    client = running.client

    said = [message.text[:12] for message in (await client.messages(CONVERSATION)).messages if message.text]
    [approval] = await client.approvals()
    await client.approve(approval.conversation, approval.call_id)
    queued = await client.send("a", "Thanks.", conversation=CONVERSATION, idempotency_key="queued")

    assert said == ["Refund A17.", "One moment.", "All done. Al", "/cost", "This convers", "More."]
    assert (await queued.result()).text == "You are welcome."
    resumed, _ = running.api.requests
    assert resumed.results[0].text == "150 cents to u9"
    assert "They were refunded 100 cents for A17." in resumed.first_prompt
    assert running.api.rejected == []
    assert await log_of(running, CONVERSATION, Corrupt) == []


async def test_a_stored_pause_holds_and_can_be_lifted(fleet, namespace):
    client = (await fleet(APP, ["Hello."], namespace=namespace)).client
    assert (await client.admin.status()).pauses == [PAUSED]
    assert await ids(client, Selection(state="paused")) == ["held"]

    await client.admin.resume(PAUSED)

    held = await client.for_tenant(PAUSED.tenant).send("a", "Hello?", conversation="held", idempotency_key="held")
    assert (await held.result()).text == "Hello."


async def test_a_stored_label_finds_and_erases_all_that_is_its_own(fleet, real_redis, namespace):
    client = (await fleet(APP, namespace=namespace)).client
    assert await ids(client, Selection(labels=CUSTOMER.labels, agent="a", state="waiting")) == [CONVERSATION]
    assert [letter.fields["input"] for letter in (await client.admin.dead_letters(CUSTOMER)).letters] == ["Hi."]

    await client.admin.delete(CUSTOMER)

    left = repr(stored(real_redis.client, namespace))
    assert "u9" not in left and "default:c" not in left
