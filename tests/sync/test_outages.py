from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.servers import Server, wait_for
from turnfleet import SyncClient, Unavailable


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, durable=True) as server:
        yield server


@pytest.mark.parametrize(("fault", "cure"), [(Server.kill, Server.start), (Server.pause, Server.resume)])
def test_every_thread_gives_up_while_redis_is_away_and_goes_on_afterwards(server, fault, cure):
    client, unconnected = (SyncClient(server.url, timeout=0.2, lease_seconds=1) for _ in range(2))
    turn = client.send("support", "hi", conversation="c")
    with ThreadPoolExecutor(100) as pool:
        waits = [
            pool.submit(turn.result),
            pool.submit(list, client.follow("d")),
            pool.submit(list, client.admin.tail()),
        ]
        wait_for(lambda: len(server.client.pubsub_channels()) == 3, "all three to wait")
        fault(server)
        waits += [pool.submit(each.messages, "c") for each in (client, unconnected) for _ in range(40)]
        try:
            assert {type(each.exception(timeout=30)) for each in waits} == {Unavailable}
        finally:
            cure(server)

    assert turn.status() == unconnected.turn("c", turn.id).status() == "queued"
