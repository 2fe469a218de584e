"""One server, reached in each of the ways that a URL can say."""

import asyncio
import re
import tempfile
from pathlib import Path

import pytest

from tests.redis_faults.acl import RULES
from tests.redis_faults.shop import SHORT, Shop
from tests.support.fleet import until
from tests.support.servers import Server, TlsServer, ValkeyServer, acl_url
from turnfleet_broker.connection import scripts


async def exercise(shop, client):
    await shop.serves(client)
    held = await shop.hold_two(client)
    assert await client.cancel("replying") == 1
    shop.release()
    await held[0].check()
    await held[1].listening
    assert held[1].events[-1].result.status == "cancelled"
    assert len((await client.messages("new")).messages) == 4
    assert await client.delete("new")


@pytest.mark.parametrize("kind", [TlsServer, ValkeyServer])
async def test_a_fleet_runs_on(start, open_shop, shop, kind):
    await exercise(shop, (await open_shop(start(kind).url)).client)


async def test_a_fleet_runs_on_a_unix_socket(start, open_shop, shop):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own may be too long for a socket's path
        start(Server, "--unixsocket", f"{folder}/redis.sock")
        await exercise(shop, (await open_shop(f"unix://{folder}/redis.sock?db=2")).client)


@pytest.mark.parametrize("kind", [Server, ValkeyServer])
async def test_a_fleet_runs_as_the_documented_acl_user(start, open_shop, shop, kind):
    server = start(kind, "--repl-diskless-sync", "no")
    replica = start(kind, "--replicaof", "127.0.0.1", server.port)
    await until(lambda: replica.follows(server))
    running = await open_shop(acl_url(server, RULES) + "/1", SHORT, namespace="turnfleet")
    await exercise(shop, running.client)
    await until(lambda: "cmdstat_ping" in (seen := server.client.info("commandstats")) and "cmdstat_wait" in seen)
    assert [entry["object"] for entry in server.client.acl_log() if not entry["object"].startswith("client")] == []


def test_the_documented_acl_user_may_run_every_command_of_every_script(real_redis):
    source = "".join(path.read_text() for path in Path(scripts._FOLDER).rglob("*.lua"))
    commands = {name.lower() for name in re.findall(r"redis\.p?call\('(\w+)'", source)}
    allowed = {rule[1:] for rule in RULES.split() if rule[0] == "+"}
    for category in [name for name in allowed if name[0] == "@"]:
        allowed |= {name.partition("|")[0] for name in real_redis.client.acl_cat(category[1:])}
    assert commands - allowed == set()


async def test_two_databases_of_one_server_are_apart(fleet, real_redis, namespace):
    shops = Shop(), Shop()
    fleets = [
        await fleet(shop.app, shop.script, redis_url=f"{real_redis.url}/{db}", namespace=namespace)
        for db, shop in enumerate(shops, 1)
    ]
    follower = asyncio.ensure_future(anext(fleets[1].client.follow("c")))
    await until(lambda: real_redis.client.pubsub_channels(f"{namespace}:*watch*"))
    await shops[0].serves(fleets[0].client, "c")
    turn = await fleets[1].client.send("a", "other", conversation="c")
    assert (await follower).input.text == "other"
    await turn.result()
    assert [list(shop.charges) for shop in shops] == [["c"], ["other"]]
