"""A fault that silently fails to strike would make the tests that rely on it pass for nothing."""

import pytest
import redis

from tests.support.proxy import Proxy
from turnfleet_broker.embedded import in_memory


@pytest.fixture
def proxy():
    with in_memory() as url, Proxy(int(url.rpartition(":")[2])) as proxy:
        yield proxy


@pytest.fixture
def client(proxy):
    with redis.Redis.from_url(proxy.url, protocol=2, socket_timeout=1) as client:
        yield client


def test_a_lost_reply_was_applied_once(proxy, client):
    script = client.register_script("return redis.call('INCR', KEYS[1])")
    lost = proxy.lose_reply(b"counter")
    with pytest.raises(redis.ConnectionError):
        script(["counter"])
    assert lost.is_set()
    assert client.get("counter") == b"1"


def test_a_black_hole_swallows_only_old_connections(proxy, client):
    client.ping()
    proxy.black_hole()
    with pytest.raises(redis.TimeoutError):
        client.set("key", 1)
    assert client.get("key") is None
    assert proxy.connections == 1
    proxy.drop_all()
    assert proxy.connections == 0


def test_muting_drops_messages_but_not_pongs(proxy, client):
    proxy.mute_pubsub(True)
    with client.pubsub() as subscriber:
        subscriber.subscribe("news")
        assert subscriber.get_message(timeout=5)["type"] == "subscribe"
        client.publish("news", "lost")
        subscriber.ping()
        assert subscriber.get_message(timeout=5)["type"] == "pong"
        proxy.mute_pubsub(False)
        client.publish("news", "heard")
        assert subscriber.get_message(timeout=5)["data"] == b"heard"
