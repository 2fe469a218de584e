"""Tools that are known only once a tool worker has connected to something."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from turnfleet_broker.records import Traits, encode
from turnfleet_tools.declared import declared_tool
from turnfleet_tools.definition import Tool


class Toolset(ABC):
    name: str
    pool: str = "default"
    timeout: float = 120

    @abstractmethod
    async def serve(self, offer: Callable[[Sequence[Tool]], None]) -> None:
        """Runs for the life of a tool worker. Call `offer` whenever the list is known, or has changed."""


class _Listed(Struct):
    definition: dict[str, Any]
    traits: Traits
    timeout: float


def encode_list(tools: Sequence[Tool]) -> bytes:
    return encode([_Listed(tool.definition, tool.traits({}), tool.timeout) for tool in tools])


def decode_list(encoded: bytes, pool: str) -> list[Tool]:
    """Stand-ins for a coordinator, which schedules calls and never runs them."""
    return [
        declared_tool(
            **each.definition, run=None, pool=pool, timeout=each.timeout, **msgspec.structs.asdict(each.traits)
        )
        for each in msgspec.json.decode(encoded, type=list[_Listed])
    ]
