"""Random conversations: what the caller does, what the model answers, and what befalls the coordinator."""

import asyncio
from random import Random

from tests.context.talk import IMAGE, OTHER_MODEL, SMALL_MODEL, SUMMARY, prose, reply
from tests.support.fleet import MODEL
from turnfleet import Compaction, ModelOptions
from turnfleet.testing import Call, Fault, Reply

UNITS = ["so it goes, ", "敏捷的狐狸🙂", 'f("\\n");\n', "QUJDRA"]


class Story:
    def __init__(self, random):
        self.random, self._summary_random = random, Random(random.random())  # summaries race with steps
        self.window = random.choice([2_000, 5_000, 12_000])
        self.inputs = []
        self._bad_summaries = random.choice([0, 0.2, 0.7])
        self._calls = random.choice([0.2, 0.6, 0.8])
        self._held = asyncio.Queue()
        """Replies that hang, each by the event that lets it go on."""

    def options(self):
        random = self.random
        real = random.choice([self.window, self.window, self.window * 2 // 3, 1_000_000])
        return {
            "summary": self._summary,
            "windows": {MODEL: real, SMALL_MODEL: random.choice([3_000, 1_000_000])},
            "context_window": random.choice([self.window] * 4 + [200_000]),
            "max_steps": 12,
            "compaction": Compaction(auto=random.random() < 0.9, keep_turns=random.choice([None, None, 2, 5])),
            "options": ModelOptions(
                cache_ttl=random.choice(["5m", "5m", None]), max_retries=0, allowed_models=[OTHER_MODEL]
            ),
        }

    async def play_a_turn(self, talk):
        random = self.random
        if self.inputs and random.random() < 0.08:
            turn = await talk.fleet.client.compact("c", instructions=random.choice(["", "Be brief."]))
        else:
            self.inputs.append([IMAGE] * (random.random() < 0.1) + [{"type": "text", "text": self._text()}])
            model = OTHER_MODEL if random.random() < 0.1 else None
            turn = await talk.send(self.inputs[-1], *[self._step] * 100, model=model)
        meddling = asyncio.create_task(self._meddle(talk, turn))
        await talk.finish(turn)
        self._held.put_nowait(None)
        await meddling
        if random.random() < 0.15:
            await talk.change_coordinator()

    async def _meddle(self, talk, turn):
        while go_on := await self._held.get():
            if self.random.random() < 0.5:
                await turn.cancel()
                go_on.set()
            else:  # its drain has no patience, so it drops what it is doing
                await talk.change_coordinator()

    def _hang(self):
        self._held.put_nowait(go_on := asyncio.Event())
        return go_on

    def _tokens(self):
        return int(self.window * self.random.choices([0.01, 0.05, 0.15, 0.5, 1.3], [30, 30, 15, 2, 1])[0])

    def _text(self):
        unit = self.random.choice(UNITS)
        return unit * (1 + self._tokens() * 4 // len(unit.encode()))

    def _call(self):
        key, random = f"k{self.random.randrange(5)}", self.random
        if random.random() < 0.1:
            return Call("read_result", {"id": random.randrange(60), "image": random.randrange(2)})
        if random.random() < 0.3:
            return Call("write", {"key": key, "tokens": self._tokens()})
        images = random.choices([0, 1, 3], [15, 1, 1])[0]
        return Call("read", {"key": key, "tokens": self._tokens(), "unit": random.choice(UNITS), "images": images})

    def _step(self, request):
        random = self.random
        parts = [*map(_search_result, _unanswered_searches(request)), *[self._text()] * (random.random() < 0.6)]
        calls = [self._call() for _ in range(random.choice([1, 1, 2, 4]) * (random.random() < self._calls))]
        search = {"type": "server_tool_use", "id": f"srvtoolu_{random.getrandbits(32)}", "name": "search", "input": {}}
        match random.choice(["plain"] * 25 + ["search", "pause", "search later", "hang", "cut", "full", "fault"]):
            case "search":
                return reply(*parts, search, _search_result(search["id"]), *calls)
            case "pause":
                return reply(*parts, search, stop_reason="pause_turn")
            case "search later":
                return reply(*parts, search, self._call())
            case "hang":
                return reply(*parts, *calls, self._hang())
            case "cut":
                return reply(*parts, "And", stop_reason="max_tokens")
            case "full":
                return reply(*parts, stop_reason="model_context_window_exceeded")
            case "fault":
                return Fault(random.choice([413, 529]))
        return reply(*parts, *calls)

    def _summary(self, request):
        random = self._summary_random
        if random.random() < self._bad_summaries:
            return random.choice([Fault(529), "", Reply(SUMMARY, stop_reason="max_tokens"), prose(self.window)])
        text = SUMMARY + prose(int(request.body["max_tokens"] * random.random()))
        return reply(text, *([self._hang()] if random.random() < 0.05 else []))


def _unanswered_searches(request):
    blocks = [block for message in request.messages for block in message["content"]]
    answered = {block.get("tool_use_id") for block in blocks}
    return [block["id"] for block in blocks if block["type"] == "server_tool_use" and block["id"] not in answered]


def _search_result(id):
    return {"type": "web_search_tool_result", "tool_use_id": id, "content": []}
