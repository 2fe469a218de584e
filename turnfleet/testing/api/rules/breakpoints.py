"""Rules for `cache_control`."""

from itertools import pairwise

from ..errors import Rejected
from ..prompt import THINKING_TYPES, Prompt
from ..wire import Json

MAX_BREAKPOINTS = 4
TTL_SECONDS = {"5m": 300, "1h": 3600}


def find_breakpoints(prompt: Prompt, automatic: Json | None) -> dict[str, str]:
    """The TTL of each marked block, by path. `automatic` is the top-level `cache_control`."""
    blocks = prompt.blocks
    marks: list[tuple[str, str]] = []
    for block in blocks:
        for mark in block.marks:
            if block.type in THINKING_TYPES:
                raise Rejected(f"{block.path}.{block.type}.cache_control: Extra inputs are not permitted")
            marks.append((block.path, _ttl(mark, f"{block.path}.cache_control")))

    if automatic is not None:
        ttl = _ttl(automatic, "cache_control")
        last = next((block.path for block in reversed(blocks) if block.type not in THINKING_TYPES), "")
        if dict(marks).get(last, ttl) != ttl:
            raise Rejected(f"cache_control: the last block, {last}, already has a cache_control with another ttl")
        marks.append((last, ttl))

    if len(marks) > MAX_BREAKPOINTS:
        raise Rejected(f"A maximum of {MAX_BREAKPOINTS} blocks with cache_control may be provided. Found {len(marks)}.")
    for (_, earlier), (path, later) in pairwise(marks):
        if (earlier, later) == ("5m", "1h"):
            raise Rejected(
                f"{path}.cache_control.ttl: a ttl='1h' cache_control block must not come after a ttl='5m' "
                "cache_control block."
            )
    return dict(marks)


def _ttl(mark: object, path: str) -> str:
    if not isinstance(mark, dict) or mark.get("type") != "ephemeral":
        raise Rejected(f"{path}.type: Input should be 'ephemeral'")
    ttl = str(mark.get("ttl", "5m"))
    if ttl not in TTL_SECONDS:
        raise Rejected(f"{path}.ttl: Input should be '5m' or '1h'")
    return ttl
