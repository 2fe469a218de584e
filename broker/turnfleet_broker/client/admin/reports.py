"""What an operator's calls answer. Times are seconds since the epoch, on Redis's clock."""

from typing import Literal

from msgspec import Struct

from turnfleet_broker.client.admin.selection import Selection, State
from turnfleet_broker.events import Event
from turnfleet_broker.keys import split_key
from turnfleet_broker.records import Entry
from turnfleet_broker.results import Status

_SAMPLE = 20


class Conversation(Struct, frozen=True, kw_only=True):
    tenant: str
    id: str
    agent: str
    """Of the last send."""
    state: State
    labels: dict[str, list[str]]
    """Every value that each label was ever sent with."""
    created: float
    updated: float
    turn: str
    """The one that has started and not ended, if any."""
    queued_turns: int
    last_status: Status | None
    """Of the turn that ended last."""
    last_reason: str


class ConversationPage(Struct, frozen=True):
    conversations: list[Conversation]
    cursor: str | None
    """Pass it as `after=` for the next page. None on the last."""


class LogPage(Struct, frozen=True):
    entries: list[Entry]
    cursor: str | None
    """Pass it as `after=` for the next page. None on the last."""
    subagents: list[str]
    """The paths of this log's own sub-agents, on the last page. Each ends in the id of the call that started it."""


class Sighting(Struct, frozen=True):
    tenant: str
    conversation: str
    event: Event


class Affected(Struct, frozen=True):
    tenant: str
    id: str


class Report(Struct, kw_only=True):
    """What a bulk call did, or would do in a dry run."""

    dry_run: bool = False
    count: int = 0
    """Conversations, or dead letters, that it changed."""
    skipped: int = 0
    """Those that were selected, and left as they were."""
    sample: list[Affected] = []
    """The first 20 conversations that it changed."""
    notes: list[str] = []
    """Sentences that the operator should read."""

    def add(self, key: str, changed: bool = True) -> None:
        self.count += changed
        self.skipped += not changed
        if changed and key and len(self.sample) < _SAMPLE:
            self.sample.append(Affected(*split_key(key)))


class DeadLetter(Struct, frozen=True, kw_only=True):
    id: str
    at: float
    stream: str
    """Where it came from: `intake`, `outbox:webhooks`, `calls:<pool>` or `turns`, say."""
    tenant: str
    conversation: str
    """Both are empty if it names none."""
    reason: str
    fields: dict[str, str]
    """Of the entry that was given up, shortened, and without `context`."""
    retryable: bool


class DeadLetterPage(Struct, frozen=True):
    letters: list[DeadLetter]
    cursor: str | None


class Worker(Struct, frozen=True, kw_only=True):
    name: str
    role: str
    host: str
    version: str
    pools: list[str]
    """Those that it serves."""
    needs: list[str] = []
    """The pools of its app's tools, as far as it knows them."""
    slots: int
    busy: int
    draining: bool
    last_seen: float
    alive: bool
    """False once it has been silent for a lease. It is forgotten five minutes later."""


class Backlog(Struct, frozen=True, kw_only=True):
    stream: str
    waiting: int
    running: int
    oldest_wait_seconds: float


class RateLimit(Struct, frozen=True, kw_only=True):
    model: str
    kind: str
    """`requests`, `input_tokens` or `output_tokens`."""
    source: Literal["configured", "learnt"]
    limit: int
    period_seconds: float
    remaining: int


class Hold(Struct, frozen=True, kw_only=True):
    """No step of this model starts for now."""

    model: str
    cause: Literal["credentials", "rate_limit"]
    until: float | None
    """None if that is when it works again."""


class FleetStatus(Struct, frozen=True, kw_only=True):
    namespace: str
    partitions: int
    now: float
    agents: list[str]
    workers: list[Worker]
    backlog: list[Backlog]
    oldest_wait_seconds: float
    queued_turns: int
    states: dict[State, int]
    dead_letters: int
    dropped_letters: int
    """How many have ever had to make room for newer ones."""
    rate_limits: list[RateLimit]
    holds: list[Hold]
    gates: dict[str, int]
    """How many conversations wait at each: for a model, or for room under a tenant's cap."""
    pauses: list[Selection]


class Server(Struct, frozen=True, kw_only=True):
    """One primary. None means that it would not say."""

    address: str
    version: str | None
    append_only: bool | None
    append_fsync: str | None
    last_write_ok: bool | None
    eviction_policy: str | None
    used_memory: int | None
    max_memory: int | None
    """0 for no limit."""
    replicas: int | None


class Checkup(Struct, kw_only=True):
    """Facts, not verdicts. Without `servers`, Redis was not reached."""

    address: str
    namespace: str
    problem: str = ""
    """Why Redis was not reached, or the namespace did not open."""
    cluster: bool = False
    servers: list[Server] = []
    exists: bool = False
    """Whether the namespace does. The rest is known only then."""
    partitions: int = 0
    min_replicas: int = 0
    agents: list[str] = []
    workers: list[Worker] = []
    unserved_pools: dict[str, int] = {}
    """Known pools that no living worker serves, each with its waiting calls."""
