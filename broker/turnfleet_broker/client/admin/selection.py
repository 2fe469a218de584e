"""Which conversations an operator means."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

State = Literal["queued", "running", "waiting", "paused", "failed", "idle"]
"""`waiting` is parked in a turn. `failed` is idle after a turn that failed."""


class Selection(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The conversations that meet every condition. A sub-agent goes with its root."""

    conversations: Sequence[str] | None = None
    """Ids, which need `tenant`. An empty list selects nothing."""
    tenant: str | None = None
    agent: str | None = None
    labels: Mapping[str, str] = {}
    state: State | None = None
    reason: str | None = None
    """The last turn failed, and its reason holds this text, in either case."""
    everything: bool = False
    """Calls that change something refuse a selection without a condition, unless this is set."""
