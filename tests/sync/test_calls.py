import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.fleet import shown
from tests.support.proxy import Proxy
from tests.support.servers import wait_for
from turnfleet import InvalidRequest, NotFound, SyncClient, TurnfleetError, UnknownAgent
from turnfleet_broker.client import background


def readers(real_redis, client):
    return real_redis.client.pubsub_channels(f"*watch:{client.tenant}:*")


def test_a_turn_with_an_approval(client):
    turn, events = client.send("support", "refund", conversation="c"), []
    for event in turn.events():
        events.append(event)
        if event.type == "approval_requested":
            assert [each.call_id for each in client.approvals()] == [event.call_id]
            client.approve("c", event.call_id)

    assert shown(events) == turn.result().text == "You said: refund"
    assert client.turn("c", turn.id).status() == "done"
    assert list(turn.events(after=events[-2].id)) == events[-1:]
    assert len(client.messages(client.fork("c")).messages) == 4


def test_errors_are_those_of_the_client(client):
    with pytest.raises(UnknownAgent):
        client.send("nobody", "hi")
    with pytest.raises(TypeError, match="conversaton"):
        client.send("support", "hi", conversaton="c")
    with pytest.raises(NotFound):
        next(client.turn("c", "none").events())
    with pytest.raises(InvalidRequest):
        client.follow("")


def test_a_reader_learns_that_its_conversation_was_deleted(client):
    events = client.send("support", "hang", conversation="c").events()
    next(events)
    client.delete("c")
    with pytest.raises(NotFound):
        list(events)


def test_a_view_acts_for_its_own_tenant(client):
    other = client.for_tenant("other")
    other.send("support", "hi", conversation=client.tenant).result()
    assert other.messages(client.tenant).messages
    assert not client.messages(client.tenant).messages


def test_threads_get_their_own_answers_over_two_connections(environment, real_redis):
    with Proxy(real_redis.port) as proxy, SyncClient(proxy.url) as client, ThreadPoolExecutor(20) as pool:
        texts = pool.map(lambda n: shown(client.send("support", str(n)).events()), range(60))
        assert list(texts) == [f"You said: {n}" for n in range(60)]
        assert proxy.connections == 2


async def test_it_works_inside_a_running_event_loop(client):
    assert client.send("support", "hi").result().text == "You said: hi"


def test_a_call_sees_its_callers_context():
    async def read():
        return trace.get()

    trace = contextvars.ContextVar("trace")
    trace.set("ours")
    assert background.run(read) == "ours"


def test_a_timeout_ends_the_wait_and_not_the_turn(client, real_redis):
    turn = client.send("support", "hang", conversation="c")
    assert any(event.type == "text" for event in turn.events())
    for wait in turn.result, lambda **kw: list(turn.events(**kw)), lambda **kw: list(client.follow("c", **kw)):
        with pytest.raises(TimeoutError):
            wait(timeout=0.05)

    wait_for(lambda: not readers(real_redis, client), "the readers to be freed")
    assert turn.cancel()
    assert turn.result(timeout=30).status == "cancelled"


def test_an_abandoned_iterator_frees_its_reader(client, real_redis):
    events = client.send("support", "hang").events()
    next(events)
    assert readers(real_redis, client)
    del events
    wait_for(lambda: not readers(real_redis, client), "the reader to be freed")


def test_an_abandoned_client_hangs_up_once_its_turns_are_gone(environment, real_redis):
    with Proxy(real_redis.port) as proxy:
        turn = SyncClient(proxy.url).send("support", "hi")
        assert turn.result().status == "completed"
        assert proxy.connections
        del turn
        wait_for(lambda: not proxy.connections, "the connections to close")


def test_closing_wakes_a_waiting_thread(client, real_redis):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.send("support", "hang").result)
        wait_for(lambda: readers(real_redis, client), "the thread to wait")
        client.close()
        with pytest.raises(TurnfleetError, match="closed"):
            waiting.result()
    with pytest.raises(TurnfleetError, match="closed"):
        client.messages("c")


def test_a_call_from_the_background_thread_is_refused_and_does_not_hang(client):
    async def as_a_log_handler_would():
        client.messages("c")

    with pytest.raises(TurnfleetError, match="its own thread"):
        background.run(as_a_log_handler_would)


def test_a_result_comes_without_any_pubsub_message(client, real_redis):
    turn = client.send("support", "hang", conversation="c")
    with (
        Proxy(real_redis.port) as proxy,
        SyncClient(proxy.url, tenant=client.tenant, lease_seconds=1) as deaf,
        ThreadPoolExecutor() as pool,
    ):
        proxy.mute_pubsub(True)
        waiting = pool.submit(deaf.turn("c", turn.id).result, timeout=30)
        wait_for(lambda: readers(real_redis, client), "the thread to wait")
        turn.cancel()
        assert waiting.result().status == "cancelled"
