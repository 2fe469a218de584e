"""The prompt cache: which prefix a request reads, and which it writes."""

import hashlib
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .checks import Checked
from .prompt import Block
from .rules.breakpoints import TTL_SECONDS
from .wire import Json, encode

MIN_CACHED_TOKENS = 512
LOOK_BACK_POSITIONS = 20
MAX_ENTRIES = 100_000


class _Prefix(NamedTuple):
    key: bytes
    tokens: int
    ttl: str | None
    """Set if the prefix ends at a breakpoint."""


class _Entry(NamedTuple):
    expires: float
    seconds: int


@dataclass(frozen=True)
class Lookup:
    usage: Json
    writes: dict[bytes, _Entry]


class PromptCache:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._entries: OrderedDict[bytes, _Entry] = OrderedDict()

    def look_up(self, request: Checked) -> Lookup:
        """Price a request's input. Nothing changes until `commit`."""
        now = self._clock()
        lifetimes: dict[bytes, int] = {}
        read = cached = cached_for_an_hour = 0
        hit: _Prefix | None = None
        for prefix in _reachable_prefixes(request):
            entry = self._entries.get(prefix.key)
            if entry and entry.expires > now:
                hit = prefix
            if prefix.ttl:
                lifetimes[prefix.key] = TTL_SECONDS[prefix.ttl]
                cached = prefix.tokens
            if prefix.ttl == "1h":
                cached_for_an_hour = prefix.tokens
        if hit:
            read = hit.tokens
            lifetimes[hit.key] = self._entries[hit.key].seconds
        written_1h = max(0, cached_for_an_hour - read)
        usage = input_usage(request.tokens - cached, read, cached - read - written_1h, written_1h)
        return Lookup(usage, {key: _Entry(now + seconds, seconds) for key, seconds in lifetimes.items()})

    def commit(self, lookup: Lookup) -> None:
        """Make a request's entries readable, now that its response begins."""
        for key, entry in lookup.writes.items():
            self._entries[key] = max(entry, self._entries.pop(key, entry))
        while len(self._entries) > MAX_ENTRIES:
            self._entries.popitem(last=False)


def input_usage(uncached: int = 0, read: int = 0, written_5m: int = 0, written_1h: int = 0) -> Json:
    return {
        "input_tokens": uncached,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written_5m + written_1h,
        "cache_creation": {"ephemeral_5m_input_tokens": written_5m, "ephemeral_1h_input_tokens": written_1h},
    }


def _reachable_prefixes(request: Checked) -> Iterator[_Prefix]:
    """The cacheable prefixes that end at a breakpoint or within the look-back of one, shortest first."""
    if not request.breakpoints:
        return
    positions = list(_positions(request.blocks))
    reachable = {
        index
        for end, block in enumerate(request.blocks)
        if block.path in request.breakpoints
        for index in _look_back(positions, end)
    }
    settings = _settings(request)
    digest = hashlib.sha256(request.params.model.encode())
    tokens = 0
    for index, block in enumerate(request.blocks):
        if block.path in settings:
            digest.update(settings[block.path])
        digest.update(block.canonical)
        tokens += block.tokens
        if index in reachable and tokens >= MIN_CACHED_TOKENS:
            yield _Prefix(digest.digest(), tokens, request.breakpoints.get(block.path))


def _positions(blocks: list[Block]) -> Iterator[int]:
    position, previous = 0, ""
    for block in blocks:
        continues_run = block.type == previous and block.type in ("tool_use", "tool_result")
        position += not continues_run
        previous = block.type
        yield position


def _look_back(positions: list[int], end: int) -> range:
    return range(bisect_right(positions, positions[end] - LOOK_BACK_POSITIONS), end + 1)


def _settings(request: Checked) -> dict[str, bytes]:
    """The options that are part of the cache key, by the path of the first block that they affect."""
    params, output = request.params, request.params.output_config
    speed = params.speed or "standard"
    thinking = (params.thinking.type, params.thinking.display)
    has_images = any(map(_holds_image, request.prompt.messages))
    first_message = next((block.path for block in request.blocks if block.message >= 0), "")
    return {
        "system.0": encode(speed),
        first_message: encode(
            [speed, params.tool_choice, thinking, params.effort, output.task_budget, output.format, has_images]
        ),
    }


def _holds_image(block: Block) -> bool:
    if block.type == "tool_result":
        return any(inner["type"] == "image" for inner in block.data["content"])
    return block.type == "image"
