import pytest

from tests.model.support import app, goes_on, listen
from turnfleet.testing import Pause, RawEvent, Reply
from turnfleet_worker.model.errors import ModelError
from turnfleet_worker.model.sse import Parser


def start(index):
    return RawEvent("content_block_start", index=index, content_block={"type": "text", "text": ""})


def text(index, piece, **more):
    return RawEvent("content_block_delta", index=index, delta={"type": "text_delta", "text": piece, **more})


def stop(index):
    return RawEvent("content_block_stop", index=index)


async def test_text_blocks_that_overlap_reach_listeners_in_order(fleet):
    parts = start(0), start(1), text(0, "a"), text(1, "c"), Pause(0.1), text(0, "b"), stop(0), text(1, "d"), stop(1)
    heard = await listen(await fleet(app(), [Reply(*parts)]))

    assert (heard.text, heard.result.text) == ("abcd", "abcd")


async def test_a_delta_may_have_null_for_the_fields_that_do_not_apply(fleet):
    running = await fleet(app(), [Reply(start(0), text(0, "Hi.", thinking=None, partial_json=None), stop(0))])

    assert (await listen(running)).result.text == "Hi."
    assert (await goes_on(running)).messages[1]["content"] == [{"type": "text", "text": "Hi."}]


def test_events_may_be_split_at_any_byte():
    stream = (
        ': hi\r\nevent: x\r\ndata: {"type":"x","delta":{"text":"é"}}\r\n\r\ndata:{"type":"y","delta":7}\n\n'.encode()
    )
    parser = Parser()

    events = [event for at in range(len(stream)) for event, _ in parser.feed(stream[at : at + 1])]

    assert ([event.type for event in events], events[0].delta.text) == (["x", "y"], "é")


@pytest.mark.parametrize("line", [b'{"type":"ping"', b'{"type":"x","index":"odd",'])
def test_broken_json_is_a_fault_of_the_connection(line):
    with pytest.raises(ModelError) as raised:
        Parser().feed(b"data: %b\n\n" % line)

    assert raised.value.cause == "connection"
