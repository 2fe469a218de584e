"""A line of an export: one conversation with its sub-agents. Stored format, version 1.

The types say what a file may hold. Scripts put names into keys and JSON as they are, so each has its pattern.
"""

import re
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from turnfleet_broker import keys
from turnfleet_broker.records import CallStarted, Traits, TurnStarted

VERSION: Literal[1] = 1
MAX_LINE_BYTES = 1 << 30
NO_CONTEXT = Raw()

WORD = r"[A-Za-z0-9_-]{1,64}"
CALL = rf"{WORD}\.[0-9]{{1,9}}"
TOOL = r"[A-Za-z0-9_-]{1,128}"
ENTRY = r"(?:0|[1-9][0-9]{0,11})-(?:0|[1-9][0-9]{0,13})"
_MILLISECONDS = r"[0-9]{0,13}"


def _like(pattern: str) -> Meta:
    return Meta(pattern=rf"\A(?:{pattern})\Z")


Time = Annotated[int, Meta(ge=0, lt=10**14)]
"""In milliseconds."""
EntryId = Annotated[str, _like(ENTRY)]
Pool = Annotated[str, _like(WORD)]

_STATE = {
    "agent": rf"(?:{keys.NAME})?",
    "stream": f"{keys.TURNS}|{keys.BACKGROUND_TURNS}",
    "turn|last|stopped": rf"(?:{WORD})?",
    "joined": rf" (?:{WORD} )+",
    "failed|handed_over": "1?",
    "retention|agent_retention|idle_after": _MILLISECONDS,
    f"turn:{WORD}": rf"{ENTRY}(?: {ENTRY})?",
    f"answer:{CALL}": "approved|denied",
    f"response:{CALL}(?:#{WORD})?": "(?s:.*)",
    f"reply:{WORD}": r"(?!intake )[A-Za-z0-9_.:-]{1,128} [0-9]{1,20}-[0-9]{1,20}",
}
_FIELDS = [(re.compile(name), re.compile(value)) for name, value in _STATE.items()]


def is_portable(field: str, value: str) -> bool:
    """Whether this part of a state hash means the same in another namespace. Claims and counters do not."""
    return any(name.fullmatch(field) and allowed.fullmatch(value) for name, allowed in _FIELDS)


class _Part(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Call(_Part, kw_only=True):
    """One that has been dispatched, and has not ended."""

    id: Annotated[str, _like(CALL)]
    name: Annotated[str, _like(TOOL)]
    use_id: str
    route: Literal["pool", "caller", "subagent"]
    traits: Traits = Traits()
    turn: Annotated[str, _like(f"(?:{WORD})?")] = ""
    pool: Pool | None = None
    record: CallStarted | None = None
    """What a pool's worker logs when it takes the call."""
    key: str = ""
    state: str = ""
    schema: str = ""
    guarded: bool = False
    started: bool = False
    running: bool = False


class Queued(_Part, kw_only=True):
    record: TurnStarted
    retention_ms: Annotated[str, _like(_MILLISECONDS)] = ""
    context: Raw = NO_CONTEXT


class Asset(_Part, kw_only=True):
    pool: Pool
    value: str


class Member(_Part, kw_only=True):
    """A conversation by itself: the root, or a sub-agent's."""

    created_ms: Time
    number: Annotated[int, Meta(ge=0, lt=10**12)]
    """Live entries count too, so it may be beyond the log's last."""
    state: dict[str, str] = {}
    context: Raw = NO_CONTEXT
    queued: list[Queued] = []
    calls: list[Call] = []
    late: list[Call] = []
    """Calls to the caller that were given up, and may yet be answered."""
    approvals: list[int] = []
    """The numbers of the entries that asked for those that wait."""
    idle_at_ms: Time | None = None
    expires_at_ms: Time | None = None
    log: list[tuple[EntryId, Raw]]


class Line(_Part, kw_only=True):
    version: Literal[1]
    tenant: str
    id: str
    with_context: bool
    agents: list[Annotated[str, _like(keys.NAME)]] = []
    labels: dict[str, list[str]] = {}
    paused: bool = False
    in_flight: bool = False
    """Workers were running and free to go on with it, so it may have done more than this line knows."""
    assets: dict[Annotated[str, _like(r"[A-Za-z0-9_-]{1,100}")], Asset] = {}
    conversation: Member
    subagents: dict[Annotated[str, _like(f"{CALL}(?:/{CALL}){{0,31}}")], Member] = {}
    """By the calls that lead to each."""

    @property
    def key(self) -> str:
        return keys.conversation_key(self.tenant, self.id)

    def members(self) -> dict[str, Member]:
        """By key, parents first."""
        key = self.key
        return {key: self.conversation} | {f"{key}/{path}": self.subagents[path] for path in sorted(self.subagents)}
