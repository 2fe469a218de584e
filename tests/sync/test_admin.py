from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.servers import wait_for
from turnfleet import InvalidRequest, Selection, SyncClient


def test_one_clients_export_feeds_anothers_import(client, namespace):
    for name in "abc":
        client.send("support", name, conversation=name).result()
    with SyncClient(tenant=client.tenant, namespace=namespace) as other:
        assert other.admin.import_(client.admin.export(Selection(tenant=client.tenant))).count == 3
        assert other.messages("b").messages == client.messages("b").messages


def test_a_faulty_source_ends_an_import(client):
    def unreadable():
        yield b""
        raise OSError("the disk is gone")

    with pytest.raises(OSError, match="disk"):
        client.admin.import_(unreadable())
    with pytest.raises(InvalidRequest, match="line 1"):
        client.admin.import_([b"nonsense\n"])


def test_tail_shows_what_happens_next(client, real_redis):
    with closing(client.admin.tail(Selection(tenant=client.tenant), timeout=30)) as tail, ThreadPoolExecutor() as pool:
        first = pool.submit(next, tail)
        wait_for(lambda: real_redis.client.pubsub_channels("*:states"), "it to listen")
        client.send("support", "hang", conversation="c")
        assert first.result().conversation == "c"
    wait_for(lambda: not real_redis.client.pubsub_channels("*:states"), "it to stop listening")
