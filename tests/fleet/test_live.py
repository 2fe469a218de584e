"""The writer of deltas and progress, on a shard that answers when and how the test says."""

import asyncio
from types import SimpleNamespace

from redis import ResponseError

from tests.support.fleet import until
from turnfleet_broker.runtime.live import LiveWriter


class Shard:
    def __init__(self):
        self.asked, self.written = [], []
        self.answering = asyncio.Event()

    async def run(self, name, *arguments):
        self.asked.append(record := arguments[-1])
        await self.answering.wait()
        if record == b"refused":
            raise ResponseError
        self.written.append(record)


def writer_on(shard):
    records = []
    lease = SimpleNamespace(key="k", token="t", call="c", source=SimpleNamespace(shard=shard))
    writer = LiveWriter(lease, lambda: [records.pop(0) for _ in range(len(records))])

    async def say(record):
        records.append(record)
        writer.poke()
        await until(lambda: record in shard.asked, timeout=2)

    return writer, say


async def test_a_round_that_fails_does_not_silence_the_partitions_other_streams():
    shard = Shard()
    shard.answering.set()
    (one, say_one), (other, say_other) = writer_on(shard), writer_on(shard)

    for say, record in (say_one, b"a"), (say_other, b"b"), (say_one, b"refused"), (say_other, b"c"):
        await say(record)

    assert shard.written == [b"a", b"b", b"c"]
    one.close()
    other.close()


async def test_a_flush_lets_the_first_write_finish_which_may_have_to_load_the_script():
    writer, say = writer_on(shard := Shard())
    await say(b"a")

    asyncio.get_running_loop().call_soon(shard.answering.set)
    await writer.flush()

    assert shard.written == [b"a"]
