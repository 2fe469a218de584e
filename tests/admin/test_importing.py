import asyncio
import codecs
import json
from pathlib import Path

import pytest

from tests.admin.helpers import as_line, exported, ids, stored
from tests.admin.story import BUSY, TENANT
from tests.support.servers import Server
from turnfleet import Client, InvalidRequest, Overloaded
from turnfleet_broker.client.admin import reading

SAMPLE = Path(__file__).with_name("export-1.jsonl").read_bytes()
LINES = SAMPLE.splitlines(keepends=True)


async def in_pieces(data, size):
    for start in range(0, len(data), size):
        yield data[start : start + size]


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + SAMPLE,
        b"".join(codecs.BOM_UTF8 + line for line in LINES),
        SAMPLE.replace(b"\n", b"\r\n"),
        b"\n" + SAMPLE.replace(b"\n", b"\n \t\r\n\n"),
        SAMPLE.rstrip(),
        b"".join(json.dumps(json.loads(line), sort_keys=True).encode() + b"\n" for line in LINES),
    ],
    ids=["BOM", "joined files", "CRLF", "empty lines", "no final newline", "written anew"],
)
async def test_a_file_is_read_as_people_save_it(client, saved):
    assert (await client.admin.import_(in_pieces(saved, 7))).count == 3
    assert list(map(json.loads, await exported(client))) == list(map(json.loads, LINES))


async def test_nothing_is_overwritten_or_doubled(client, real_redis, namespace):
    await client.for_tenant(TENANT).send("a", "Mine.", conversation="failed")

    reports = await asyncio.gather(*(client.admin.import_([SAMPLE, SAMPLE]) for _ in range(3)))
    before = stored(real_redis.client, namespace)
    again = await client.admin.import_([SAMPLE])

    assert sum(report.count for report in reports) == 2
    assert (again.count, again.skipped) == (0, 3)
    assert stored(real_redis.client, namespace) == before
    assert not any(":fork:" in key for key in before)
    assert (await client.admin.conversation("failed", tenant=TENANT)).state == "queued"
    assert (await client.admin.status()).queued_turns == 2


def changed(path, value):
    """The sample's busiest line, with the value at a path replaced. A * stands for a mapping's last key."""
    line = place = json.loads(LINES[2])
    *way, last = [int(step) if step.isdigit() else step for step in path.split()]
    for step in way:
        place = place[max(place, key=lambda key: bool(place[key].get("approvals"))) if step == "*" else step]
    place[last] = value
    return as_line(line)


FAULTS = {
    "JSON is malformed": b"Here is the export:\n",
    "truncated": LINES[2][:-200],
    "trailing characters": LINES[2].rstrip() + LINES[2],
    "not UTF-8": LINES[2].decode().encode("latin-1"),
    "Expected `object`": b"[1]",
    "no version": b'{"agent": "a", "input": "hi"}',
    "version 2, and this release reads version 1": changed("version", 2),
    "nested too deeply": changed("conversation context", "DEEP").replace(b'"DEEP"', b"[" * 10**5 + b"]" * 10**5),
    "a conversation id must be": changed("id", ""),
    "label's name": changed("labels", {"a b": ["c"]}),
    "more than 200 labels": changed("labels", {"a": [str(n) for n in range(201)]}),
    r"\$.agents": changed("agents", ["a all"]),
    r"\$.assets": changed("assets", {"folder": {"pool": "a b", "value": "x"}}),
    "has assets, though": changed("with_context", False),
    r"\$.subagents": changed("subagents", {"!errand": {}}),
    "unknown field `extra`": changed("extra", 1),
    "cannot have 'token'": changed("conversation state token", "mine"),
    "cannot have 'stream'": changed("conversation state stream", "calls:default"),
    "cannot have 'reply:t'": changed("conversation state reply:t", "{0}:dead 1-1"),
    "cannot have 'reply:u'": changed("conversation state reply:u", "intake 1-1"),
    "entry that its log lacks": changed("conversation state turn:t", "999-1"),
    "disagrees with itself": changed("conversation state turn", "other"),
    "log entry 1-1 is out of order": changed("conversation log 1 0", "1-1"),
    r"log\[1\]": changed("conversation log 1 0", "*"),
    "log entry 2-.*Invalid value 'nonsense'": changed("conversation log 1 1 type", "nonsense"),
    "log entry 1-.*Expected `array`": changed("conversation log 0 1 content", "text"),
    "cannot be the id of a turn": changed("conversation queued 0 record turn", "a\nb"),
    "has a turn twice": changed(
        "conversation queued 0 record turn", json.loads(LINES[2])["conversation"]["state"]["last"]
    ),
    "context has": changed("conversation queued 0 context", {"a": "x" * 70_000}),
    r"calls\[0\].name": changed("conversation calls 0 name", 'x","outcome":"ok'),
    "lacks its pool": changed("conversation calls 0 route", "pool"),
    "sub-agent that is not at work": changed("subagents", {}),
    "sub-agent .*approval that its log does not ask for": changed("subagents * approvals", [1]),
}


@pytest.mark.parametrize("cause", FAULTS)
async def test_a_fault_is_named_with_its_line_and_nothing_of_that_line_is_stored(client, real_redis, namespace, cause):
    with pytest.raises(InvalidRequest, match=f"^line 3: .*{cause}"):
        await client.admin.import_([LINES[0], b"\n", FAULTS[cause], b"\n", LINES[1]])
    assert await ids(client) == ["failed"]
    assert not real_redis.client.keys(f"{namespace}:*c%2F1*")


async def test_other_faults_of_a_file(client, monkeypatch):
    with pytest.raises(InvalidRequest, match="line 1: it is not UTF-8"):
        await client.admin.import_([SAMPLE.decode().encode("utf-16")])
    with pytest.raises(InvalidRequest, match="line 1: it is of tenant 'acme', not of 'mine'"):
        await client.admin.import_(LINES, tenant="mine")
    with pytest.raises(InvalidRequest, match="open the file with 'rb'"):
        await client.admin.import_([SAMPLE.decode()])
    assert (await client.admin.import_([b"\n"])).notes == ["The file holds no conversation."]
    monkeypatch.setattr(reading, "MAX_LINE_BYTES", 1000)
    with pytest.raises(InvalidRequest, match="line 1: it is longer than"):
        await client.admin.import_(iter(lambda: b"endless", None))
    assert await ids(client) == []


async def test_a_full_redis_leaves_no_half_of_a_conversation(tmp_path):
    line = json.loads(LINES[2])
    for _, record in line["conversation"]["log"]:
        if record["type"] == "pinned":
            record["system"] = "x" * 3_000_000
    with Server(tmp_path, "--maxmemory", "5mb") as server:
        async with Client(server.url) as client:
            with pytest.raises(Overloaded):
                await client.admin.import_([as_line(line)])
            assert not server.client.keys("*fork*") + server.client.keys("*acme*")
            server.client.config_set("maxmemory", 0)
            await client.admin.import_([as_line(line)])
            assert await ids(client) == [BUSY]
