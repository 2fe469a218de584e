"""The intake as another service sees it: through a plain Redis client."""

import json

from tests.support.fleet import until
from turnfleet import NotFound
from turnfleet_broker.keys import partition_prefix


def echo(request):
    return f"re: {request.prompt}"


class Caller:
    def __init__(self, redis, namespace):
        self.redis, self.namespace = redis, namespace
        self.intake, self.reply_to = f"{namespace}:intake", f"{namespace}:replies"

    def add(self, input="hi", via=None, **fields):
        fields = {"agent": "a", "conversation": "c", "input": input, "reply_to": self.reply_to} | fields
        return (via or self.redis).xadd(self.intake, {k: v for k, v in fields.items() if v is not None})

    def add_many(self, conversations, each):
        with self.redis.pipeline(transaction=False) as pipeline:
            for number in range(each):
                for conversation in conversations:
                    self.add(str(number), pipeline, conversation=conversation)
            return [id.decode() for id in pipeline.execute()]

    def read(self, stream):
        entries = self.redis.xrange(stream)
        return [{name.decode(): value.decode() for name, value in fields.items()} for _, fields in entries]

    async def replies(self, count, timeout=20):
        await until(lambda: self.redis.xlen(self.reply_to) >= count, timeout)
        return self.read(self.reply_to)

    async def emptied(self):
        await until(lambda: self.redis.xlen(self.intake) == 0)

    def dead_letters(self):
        letters = self.read(partition_prefix(self.namespace, 0, 1) + "dead")
        return [letter | {"fields": json.loads(letter["fields"] or "null")} for letter in letters]


async def inputs(client, conversation):
    try:
        return [each.text for each in (await client.messages(conversation)).messages if each.role == "user"]
    except NotFound:
        return []


async def check_once_and_in_order(caller, client, ids, conversations):
    replies = await caller.replies(len(ids), timeout=60)
    await caller.emptied()
    assert sorted(reply["entry"] for reply in caller.read(caller.reply_to)) == sorted(ids)
    assert {reply["status"] for reply in replies} == {"completed"}
    for conversation in conversations:
        assert await inputs(client, conversation) == [*map(str, range(len(ids) // len(conversations)))]


async def is_gone(client, conversation):
    return not await client.exists(conversation)
