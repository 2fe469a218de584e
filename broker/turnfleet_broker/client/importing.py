"""A starting history as log records, so that it is paged, compacted and read like any other."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Raw

from turnfleet_broker.records import CallEnded, Imported, Record, encode
from turnfleet_broker.starting_history import encode_history
from turnfleet_broker.transcript import call_id


def history_records(messages: Sequence[Mapping[str, Any]]) -> list[bytes]:
    return [encode(record) for record in _records(msgspec.json.decode(encode_history(messages)))]


def _records(messages: list[dict[str, Any]]) -> Iterator[Record]:
    uses: list[dict[str, Any]] = []
    for index, message in enumerate(messages):
        blocks = message["content"]
        if message["role"] == "assistant":
            uses = [block for block in blocks if block["type"] == "tool_use"]
            yield Imported("assistant", Raw(encode(blocks)), f"imported{index}")
            continue
        for position, (use, result) in enumerate(zip(uses, blocks, strict=False)):
            call, content = call_id(f"imported{index - 1}", position), encode(result.get("content") or "(no output)")
            yield CallEnded(call, use["name"], use["id"], "error" if result.get("is_error") else "ok", Raw(content))
        if said := blocks[len(uses) :]:
            yield Imported("user", Raw(encode(said)))
