"""What compaction saves over 300 steps, priced by the scripted API's cache model: `python -m benchmarks.context`.

Each conversation runs with the defaults, and uncompacted in a window of 1M. The targets, for results of 8 KiB:
at most half the cost, with 95% of the input read from the cache. The other two show how far that carries.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

from benchmarks import rig
from turnfleet import Agent, App, Compaction, Usage, tool
from turnfleet.testing import Call, Fleet, Reply, Request, ScriptedAPI, Thinking

STEPS = 300
MOST_COST, LEAST_CACHED = 0.5, 0.95
UNCOMPACTED: dict[str, Any] = {
    "context_window": 1_000_000,
    "compaction": Compaction(auto=False, result_tokens=1_000_000, reply_tokens=1_000_000),
}
MIXED = [100] * 8 + [1 << 10] * 20 + [8 << 10] * 18 + [32 << 10] * 3 + [128 << 10]

_random = Random(0)
_WORDS = ["".join(_random.choices("etaoinshrdlu", k=_random.randint(2, 9))) for _ in range(5000)]


def prose(size: int, seed: int) -> str:
    return " ".join(Random(seed).choices(_WORDS, k=size // 5))[:size]


@tool(read_only=True)
async def look(number: int, size: int) -> str:
    return prose(size, number)


def looking(size_at: Callable[[int], int]) -> Callable[[int], list[Any]]:
    return lambda step: [prose(200, step), Call("look", {"number": step, "size": size_at(step)})]


class Shape(NamedTuple):
    name: str
    turns: int
    reply_at: Callable[[int], list[Any]]


SHAPES = [
    Shape("8 KiB results", 1, looking(lambda step: 8 << 10)),
    Shape("chat-heavy", STEPS, lambda step: [prose(4000, step)]),
    Shape("mixed results", 1, looking(lambda step: Random(step).choice(MIXED))),
]


class Figures(NamedTuple):
    cost_usd: float
    cached: float
    edits: Counter[str]


async def run(redis_url: str, shape: Shape, **options: Any) -> Figures:
    steps = iter(range(1, STEPS + 1))

    def script(request: Request) -> Reply:
        if request.purpose == "summary":  # as long as it may be
            words = re.findall(r"at most (\d+) words", request.prompt)[-1]
            return Reply(prose(int(words) * 6, 0), chunk=4000)
        step = next(steps)
        return Reply(Thinking(prose(100, step)), *(shape.reply_at(step) if step < STEPS else ["Done."]), chunk=4000)

    app = App([Agent(rig.AGENT, model=rig.MODEL, system=prose(8000, 0), tools=[look], max_steps=STEPS, **options)])
    cost, usage, edits = 0.0, Usage(), Counter[str]()
    async with Fleet(app, ScriptedAPI(script, keep_requests=False), redis_url=redis_url) as fleet:
        for number in range(shape.turns):
            turn = await fleet.client.send(rig.AGENT, prose(2000, -number), conversation="c")
            edits.update([event.stage async for event in turn.events() if event.type == "compacted"])
            result = await turn.result()
            if result.status != "completed" or result.cost_usd is None or fleet.api.rejected:
                raise SystemExit(f"{shape.name}: {result.reason} {fleet.api.rejected}")
            cost, usage = cost + result.cost_usd, usage + result.usage
    return Figures(cost, usage.cache_read_input_tokens / usage.prompt_tokens, edits)


async def main(redis_url: str) -> None:
    for shape in SHAPES:
        ours, plain = await run(redis_url, shape), await run(redis_url, shape, **UNCOMPACTED)
        share = ours.cost_usd / plain.cost_usd
        print(
            f"{shape.name}: ${ours.cost_usd:.2f} against ${plain.cost_usd:.2f}, or {share:.0%}"
            f" ({verdict(share <= MOST_COST)}); {ours.cached:.1%} from the cache"
            f" ({verdict(ours.cached >= LEAST_CACHED)}); edits: {dict(ours.edits)}"
        )


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


if __name__ == "__main__":
    with rig.redis() as url:
        asyncio.run(main(url))
