"""What belongs to one gateway. The routes belong to none: each request brings its gateway's parts along."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from litestar.types import Scope

if TYPE_CHECKING:
    from turnfleet.gateway.access import Access
    from turnfleet.gateway.streams import Waits
    from turnfleet.gateway.tokens import ReadTokens


@dataclass(frozen=True)
class Parts:
    agents: frozenset[str]
    access: "Access"
    tokens: "ReadTokens"
    waits: "Waits"

    def attach(self, scope: Scope) -> None:
        scope["state"]["parts"] = self

    @staticmethod
    def of(scope: Scope) -> "Parts":
        parts: Parts = scope["state"]["parts"]
        return parts
