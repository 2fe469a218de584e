"""What is refused at the start, and how it is said."""

import traceback

import pytest

from tests.support.servers import Server, TlsServer, acl_url
from turnfleet import Client, ConfigError, Unavailable
from turnfleet.testing import Fleet, ScriptedAPI
from turnfleet_broker.connection.url import RedisUrl
from turnfleet_broker.settings import Settings

SECRET = "hunter2"


async def refusal(url, kind=ConfigError, **settings):
    with pytest.raises(kind) as caught:
        async with Client(url, **settings):
            pass
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        f"{SECRET}@localhost",
        f"http://:{SECRET}@localhost",
        f"redis://user:{SECRET}",
        f"redis://:{SECRET}@localhost:99999",
        f"redis://:{SECRET}@localhost/orders",
        f"redis://:{SECRET}@localhost/0?no_such_option=1",
        f"redis://:{SECRET}/x@localhost",
        f"redis://:x@{SECRET}/1@localhost",
        f"redis://{SECRET}:1#x@localhost",
        f"rediss://:{SECRET}@localhost?ssl_cert_reqs=perhaps",
        f"redis+sentinel://:{SECRET}@localhost",
        f"unix://:{SECRET}@",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(ConfigError, match="URL is not valid") as caught:
        RedisUrl(url)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("url", "seeds", "service", "db"),
    [
        ("redis://cache", [("cache", 6379)], "", 0),
        ("REDIS://u:p%40ss@[::1]:7000/2", [("::1", 7000)], "", 2),
        ("rediss://a:1,b:2", [("a", 1), ("b", 2)], "", 0),
        ("redis+sentinel://a,b:2/main/3?sentinel_password=x", [("a", 26379), ("b", 2)], "main", 3),
        ("unix:///run/redis.sock?db=4", [("/run/redis.sock", 6379)], "", 4),
    ],
)
def test_url_forms(url, seeds, service, db):
    parsed = RedisUrl(url)
    assert (parsed.seeds, parsed.service, parsed.db) == (seeds, service, db)


async def test_logins_that_fail_are_explained_without_the_password(start):
    server = start(Server, "--requirepass", "right")
    for login in ("", f":{SECRET}@", f"nobody:{SECRET}@"):
        assert "refused the user" in await refusal(f"redis://{login}{server.address}")
    server.kill()
    assert f"cannot reach Redis at {server.address}" in await refusal(
        f"redis://:{SECRET}@{server.address}", Unavailable
    )


async def test_a_url_that_does_not_fit_the_server_is_explained(real_redis):
    assert "DB index is out of range" in await refusal(f"{real_redis.url}/99")
    assert "not a Cluster" in await refusal(f"{real_redis.url},{real_redis.address}")


@pytest.mark.parametrize("rules", ["~* +@all", "~* &* +@all -info", "~other:* &* +@all", "~* &* +@all -time"])
async def test_a_user_who_lacks_a_permission_is_refused_before_anything_is_written(real_redis, namespace, rules):
    assert "permission" in await refusal(acl_url(real_redis, rules), namespace=namespace)
    assert real_redis.client.keys(f"{namespace}:*") == []


async def test_a_certificate_is_checked(start):
    server = start(TlsServer)
    assert "certificate verify failed" in await refusal(f"rediss://{server.address}", Unavailable)
    server.certify_as("another.test")
    assert "mismatch" in await refusal(server.url, Unavailable)


async def test_an_evicting_policy_is_refused_by_the_client_and_both_roles(start, shop):
    url = start(Server, "--maxmemory-policy", "volatile-lru").url
    assert "volatile-lru" in await refusal(url)
    settings = Settings(redis_url=url)
    async with ScriptedAPI([]) as api:
        for role in (shop.app.coordinator(settings, api_url=api.url, api_key="any"), shop.app.tool_worker(settings)):
            with pytest.raises(ConfigError, match="set it to noeviction"):
                await role.run()


async def test_a_process_that_disagrees_with_the_namespace_is_refused(real_redis, namespace, shop):
    async with Fleet(shop.app, shop.script, redis_url=real_redis.url, namespace=namespace, partitions=4):
        assert "partitions 4, not 2" in await refusal(real_redis.url, namespace=namespace, partitions=2)
        assert "min_replicas 0, not 1" in await refusal(real_redis.url, namespace=namespace, min_replicas=1)
        async with Client(real_redis.url, namespace=namespace) as without_opinion:
            await shop.serves(without_opinion)
    real_redis.client.hset(f"{namespace}:{{shared}}:namespace", "format", 99)
    assert "format 99, not 1" in await refusal(real_redis.url, namespace=namespace)
