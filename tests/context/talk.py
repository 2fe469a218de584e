"""A conversation whose replies and sizes a test dictates. Sizes are in the scripted API's tokens, of four bytes."""

import base64
import inspect
from collections import deque

from tests.support.fleet import all_events, log_of, until
from tests.tools.images import png
from turnfleet import Image, tool
from turnfleet.testing import Call, Reply, Thinking
from turnfleet_broker.records import Summarised, SummaryStarted

SMALL_MODEL = "claude-haiku-5-5"
OTHER_MODEL = "claude-opus-5-6"
IMAGE = {
    "type": "image",
    "source": {"type": "base64", "media_type": "image/png", "data": base64.b64encode(png()).decode()},
}
SUMMARY = "What happened, in short."
PHRASE = "so the quick brown fox ran off, "


def prose(tokens):
    return PHRASE * (tokens * 4 // len(PHRASE))


@tool(read_only=True)
async def read(key: str, tokens: int, unit: str = PHRASE, images: int = 0):
    text = f"start of {key}. {unit * (tokens * 4 // len(unit.encode()))} end of {key}."
    return [text, *[Image(png())] * images] if images else text


@tool
async def write(key: str, tokens: int = 0):
    return f"wrote {key}. {prose(tokens)}"


def reply(*parts, **options):
    """With thinking, so that the API checks every edit against a signature."""
    return Reply(Thinking("Hm."), *parts, chunk=1 << 20, **options)


def reads(count, tokens, *parts, key="r"):
    return [reply(*parts, Call("read", {"key": f"{key}{n}", "tokens": tokens})) for n in range(count)]


def stages(events):
    return [(event.stage, event.trigger) for event in events if event.type == "compacted"]


def statuses(events, *codes):
    return [event for event in events if event.type == "status" and event.code in codes]


def size(request):
    return sum(request.usage[name] for name in request.usage if name.endswith("input_tokens"))


def has(request, text):
    return text.encode() in request.raw


class Talk:
    """Is the model's script too: steps get the queued replies and then "Done.", and summaries get `summary`.

    Any answer may be a function of the request.
    """

    def __init__(self, agent, summary):
        self.agent, self.summary = agent, summary
        self.replies = deque()
        self.fleet = None
        self.events = []
        self.waits_for_digests = True
        """After each turn, so that the next is sure to find them."""

    async def __call__(self, request):
        answer = self.summary if request.purpose == "summary" else self.replies.popleft() if self.replies else "Done."
        answer = answer(request) if callable(answer) else answer
        answer = await answer if inspect.isawaitable(answer) else answer
        return Reply(answer, chunk=1 << 20) if isinstance(answer, str) else answer

    @property
    def steps(self):
        return [request for request in self.fleet.api.requests if request.purpose == "step"]

    @property
    def summaries(self):
        return [request for request in self.fleet.api.requests if request.purpose == "summary"]

    async def send(self, input, *replies, **options):
        self.replies = deque(replies)
        return await self.fleet.client.send(self.agent, input, conversation="c", **options)

    async def say(self, input, *replies, **options):
        return await self.finish(await self.send(input, *replies, **options))

    async def chat(self, turns, tokens):
        for _ in range(turns):
            assert (await self.say("Go on.", reply(prose(tokens)))).status == "completed"

    async def compact(self, **options):
        return await self.finish(await self.fleet.client.compact("c", **options))

    async def finish(self, turn):
        self.events += await all_events(turn)
        if self.waits_for_digests:
            await until(self._is_quiet)
        return self.events[-1].result

    async def kinds_of_summary(self):
        """The turn waits only for a "full" one."""
        return [started.kind for started in await log_of(self.fleet, kind=SummaryStarted)]

    async def change_coordinator(self):
        await self.fleet.drain(self.fleet.coordinators[-1])
        await self.fleet.add_coordinator()

    async def _is_quiet(self):
        log = await log_of(self.fleet, kind=SummaryStarted | Summarised)
        ended = {record.id for record in log if isinstance(record, Summarised)}
        return all(record.id in ended or record.kind == "full" for record in log)
