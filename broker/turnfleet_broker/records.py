"""What a conversation's log and live stream hold: stored format 1.

Tags and field names are the format. `Raw` fields are JSON that is passed along without being parsed.
"""

from typing import Literal

import msgspec
from msgspec import Raw, Struct

from turnfleet_broker.results import Outcome, Result, Status, Usage

FORMAT = 1
START = "0-0"
"""The position before the first entry of a log."""


class Traits(Struct, frozen=True, omit_defaults=True, gc=False):
    """How one call may be run. The defaults are the cautious answers."""

    read_only: bool = False
    concurrency_safe: bool = False
    idempotent: bool = False
    approval: bool = False
    abort_siblings: bool = False
    interruptible: bool = True


Mode = Literal["default", "ask", "read_only"]
"""From the most lenient to the strictest."""


class Changes(Struct, frozen=True, omit_defaults=True):
    """What a tool or a hook has changed for the rest of the conversation."""

    state: dict[str, str | None] = {}
    """The new value of each key as JSON, or None if it was removed."""
    model: str | None = None
    tools: tuple[str, ...] | Literal["all"] | None = None
    touched: tuple[str, ...] = ()
    kept_in_view: dict[str, str] = {}


class Setup(Struct, frozen=True, omit_defaults=True):
    """What a turn starts with."""

    model: str
    mode: Mode = "default"
    tools: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    subagents: tuple[str, ...] = ()


class Lineage(Struct, frozen=True, omit_defaults=True):
    """What a sub-agent has from the turn that started it."""

    ancestors: tuple[str, ...]
    """Their agents, from the root down."""
    budget_usd: float | None = None
    state: dict[str, str] = {}
    unknown_keys: dict[str, str] = {}
    withheld_tools: tuple[str, ...] = ()
    """Those that a caller or a command has taken from an ancestor."""


class _Record(Struct, frozen=True, omit_defaults=True):
    pass


class TurnStarted(_Record, frozen=True, tag="turn_started"):
    turn: str
    agent: str
    content: Raw
    priority: Literal["interactive", "background"] = "interactive"
    model: str = ""
    effort: str = ""
    tools: tuple[str, ...] | None = None
    compact: str | None = None
    """If set, the turn only compacts, with these instructions. It has no content, and the agent of the turn before."""
    mode: Mode = "default"
    kind: Literal["chat", "idle", "person"] = "chat"
    """The others ask nothing of the model: the idle timeout has run out, or `author` speaks in the agent's place."""
    author: str = ""
    hidden: tuple[str, ...] = ()
    chained: int = 0
    """How many commands have led to it."""
    lineage: Lineage | None = None
    trace: str = ""
    """The caller's `traceparent`."""


class Traced(_Record, frozen=True, tag="traced"):
    """The turn came without a trace, and its first coordinator has begun one."""

    trace: str


class Configured(_Record, frozen=True, tag="configured"):
    setup: Setup


class Imported(_Record, frozen=True, tag="imported"):
    """A message of a starting history. Its results follow as `CallEnded`, under `attempt`."""

    role: Literal["user", "assistant"]
    content: Raw
    attempt: str = ""


class Commanded(_Record, frozen=True, tag="commanded"):
    """The input was a command. The model gets `prompt` in its place; without one, nothing at all."""

    name: str
    prompt: str = ""
    answer: str = ""
    compact: str | None = None
    model: str = ""
    effort: str = ""
    tools: tuple[str, ...] | None = None
    then: str = ""


class Relayed(_Record, frozen=True, tag="relayed"):
    """A record of a sub-agent's, copied for the root's listeners. `path` names the calls that lead to it."""

    path: str
    record: Raw


class ChildEnded(_Record, frozen=True, tag="child_ended"):
    call: str
    result: Result


class Queued(_Record, frozen=True, tag="queued"):
    """An input has to wait. It would rather join the running turn, or it is meant for a person."""

    turn: str
    agent: str = ""
    steers: bool = False
    handed_over: bool = False


class TurnJoined(_Record, frozen=True, tag="turn_joined"):
    """An input has become part of the running turn, and will share its result."""

    into: str
    turn: str
    agent: str
    content: Raw
    hidden: tuple[str, ...] = ()


class HandedOver(_Record, frozen=True, tag="handed_over"):
    reason: str
    by: str


class HandedBack(_Record, frozen=True, tag="handed_back"):
    note: str
    by: str


class Forked(_Record, frozen=True, tag="forked"):
    """All before this was copied from another conversation."""

    source: str


class Answered(_Record, frozen=True, tag="answered"):
    """What a hook or a policy said."""

    hook: str
    subject: str = ""
    verdict: Literal["allow", "deny", "ask", "failed"] = "allow"
    text: str = ""
    input: str = ""
    """A call's rewritten input, as JSON."""
    version: int = 0
    """Of the conversation's state that it saw."""
    changes: Changes | None = None


class ApprovalRequested(_Record, frozen=True, tag="approval_requested"):
    call: str
    name: str
    use_id: str
    input: Raw
    reason: str
    schema: str
    """A digest of the tool's schema, which says what the input meant."""


class ApprovalAnswered(_Record, frozen=True, tag="approval_answered"):
    call: str
    approved: bool
    by: str
    reason: str


class ModelSet(_Record, frozen=True, tag="model_set"):
    """The model of the turns that start from here on. Empty for the agent's own."""

    model: str


class Pinned(_Record, frozen=True, tag="pinned"):
    """The system prompt and the tools from here on."""

    system: str
    tools: Raw


class StepStarted(_Record, frozen=True, tag="step_started"):
    attempt: str
    reason: str
    model: str


class Replied(_Record, frozen=True, tag="replied"):
    attempt: str
    content: Raw
    stop_reason: str
    usage: Usage = Usage()
    cost_usd: float | None = 0.0
    broken_inputs: dict[int, str] = {}
    """Why a call's input could not be read, by the call's position. The stored block has an empty input."""
    prompt_tokens: int = 0
    """The size of the request, where `usage` also counts other work."""


class StepAbandoned(_Record, frozen=True, tag="step_abandoned"):
    """The attempt gave no reply that is kept. Its calls end with it."""

    attempt: str
    cause: str
    detail: str
    usage: Usage = Usage()
    cost_usd: float | None = 0.0
    retry_after: float = 0


class Transition(_Record, frozen=True, tag="transition"):
    """The turn goes on after a step that went wrong or fell short. `name` says how."""

    name: str
    delay: float = 0
    model: str = ""
    tokens: int = 0


class CallDispatched(_Record, frozen=True, tag="call_dispatched"):
    call: str
    pool: str
    traits: Traits
    key: str = ""
    """The idempotency key, unless it is the call's own id."""
    budget_usd: float | None = None
    """What is set aside for a sub-agent."""


class CallRefused(_Record, frozen=True, tag="call_refused"):
    """The traits of a call that will not be dispatched, and why, if it was denied."""

    call: str
    traits: Traits
    denied: str = ""


class CallStarted(_Record, frozen=True, tag="call_started"):
    call: str
    name: str
    use_id: str
    input: Raw
    by_caller: bool = False
    key: str = ""
    """For the caller: the idempotency key, unless it is the call's own id."""


class InputRequested(_Record, frozen=True, tag="input_requested"):
    """A running tool has a question for the caller."""

    call: str
    request: str
    name: str
    message: str
    schema: Raw


class InputAnswered(_Record, frozen=True, tag="input_answered"):
    request: str
    value: Raw


class CallRequeued(_Record, frozen=True, tag="call_requeued"):
    call: str
    reason: str


class CallDelayed(_Record, frozen=True, tag="call_delayed"):
    """The call was still queued after a while, and its pool was looked up."""

    call: str
    pool_served: bool


class CallEnded(_Record, frozen=True, tag="call_ended"):
    call: str
    name: str
    use_id: str
    outcome: Outcome
    content: Raw
    changes: Changes | None = None


class LateResult(_Record, frozen=True, tag="late_result"):
    """What became of a write after it was reported as unknown."""

    call: str
    name: str
    use_id: str
    outcome: Outcome
    content: Raw
    note: str
    changes: Changes | None = None
    turn: str = ""


class Note(_Record, frozen=True, tag="note"):
    """A hidden message for the model."""

    text: str
    memory_file: str = ""


class Notice(_Record, frozen=True, tag="notice"):
    """Something for listeners, which they get as a `status` event."""

    code: str
    message: str
    window_left: float | None = None
    turn: str = ""
    """Only if it comes from elsewhere than the turn's coordinator. The turn may not have started."""


class Span(Struct, frozen=True, array_like=True):
    """Items of the history, by the numbers of the entries that began them."""

    first: int
    last: int
    text: str = ""


class Edited(_Record, frozen=True, tag="edited"):
    """Changes what the model sees from here on. The log itself keeps everything."""

    stage: str
    spans: tuple[Span, ...] = ()
    """Each gives way to its text, or to nothing."""
    results: dict[int, str] = {}
    """New content for results, by the number of their entry."""
    keep: int = 0
    """An item that stays, though a span holds it."""
    trigger: str = ""
    before: int = 0
    after: int = 0


class SummaryStarted(_Record, frozen=True, tag="summary_started"):
    id: str
    kind: Literal["digest", "memory", "full"]
    """Only a full one holds the turn up. The others are made in the background, and may outlast it."""
    first: int
    last: int
    tokens: int
    """Of what it is to replace."""


class Summarised(_Record, frozen=True, tag="summarised"):
    """With neither text nor problem, it was given up through no fault of the model's."""

    id: str
    text: str = ""
    problem: str = ""
    usage: Usage = Usage()
    cost_usd: float | None = 0.0
    of_batch: bool = False
    """It is a line for listeners about a reply's calls, and replaces nothing."""


class ThinkingStripped(_Record, frozen=True, tag="thinking_stripped"):
    """An edit: all thinking so far is left out."""

    reason: str


class ThinkingUnbound(_Record, frozen=True, tag="thinking_unbound"):
    """From here on, the API is asked to drop the thinking that no longer fits what precedes it."""

    reason: str


class Stop(_Record, frozen=True, tag="stop"):
    """The turn is to end with this status, once its calls have."""

    turn: str
    status: Status
    reason: str
    superseded: bool = False
    """By a newer message or a person, as opposed to being called off."""


class Concluded(_Record, frozen=True, tag="concluded"):
    """The result is settled, and only the hook that is told of it has yet to run."""

    result: Result


class TurnEnded(_Record, frozen=True, tag="turn_ended"):
    turn: str
    result: Result


class Delta(_Record, frozen=True, tag="delta"):
    """Live. `offset` counts the characters of the same kind that the attempt gave before."""

    attempt: str
    offset: int
    text: str
    thinking: bool = False


class Progress(_Record, frozen=True, tag="progress"):
    """Live."""

    call: str
    name: str
    text: str


class Corrupt(_Record, frozen=True, tag="corrupt"):
    """Stands in for an entry that cannot be read. Never stored."""


Record = (
    TurnStarted
    | Traced
    | Pinned
    | StepStarted
    | Replied
    | StepAbandoned
    | CallDispatched
    | CallRefused
    | CallStarted
    | CallRequeued
    | CallDelayed
    | CallEnded
    | LateResult
    | Note
    | Notice
    | Edited
    | InputRequested
    | InputAnswered
    | Configured
    | Imported
    | Commanded
    | Relayed
    | ChildEnded
    | Queued
    | TurnJoined
    | HandedOver
    | HandedBack
    | Forked
    | Answered
    | ApprovalRequested
    | ApprovalAnswered
    | Concluded
    | SummaryStarted
    | Summarised
    | ThinkingUnbound
    | Transition
    | ModelSet
    | ThinkingStripped
    | Stop
    | TurnEnded
    | Delta
    | Progress
    | Corrupt
)


class Entry(Struct, frozen=True, array_like=True):
    """The id is `<number>-<milliseconds>`. One counter numbers log and live entries.

    After a failover a number may be given out again, but not with the same time.
    """

    id: str
    record: Record

    @property
    def at(self) -> float:
        return int(self.id.partition("-")[2]) / 1000


class Frame(Struct, frozen=True, array_like=True):
    """What one script added to a conversation, and to what. A large one has only `key`."""

    key: str
    tail: str = ""
    number: int = 0
    entries: tuple[Entry, ...] = ()


def number_of(entry_id: str) -> int:
    return int(entry_id.partition("-")[0])


encode = msgspec.json.Encoder().encode
_decode_record = msgspec.json.Decoder(Record).decode
_decode_frame = msgspec.json.Decoder(Frame).decode


def decode_entries(flat: list[bytes]) -> list[Entry]:
    """From a script's answer: an id, its record, the next id, and so on."""
    return [Entry(flat[i].decode(), decode_record(flat[i + 1])) for i in range(0, len(flat), 2)]


def decode_record(data: bytes) -> Record:
    try:
        record: Record = _decode_record(data)
    except ValueError:
        return Corrupt()
    return record


def decode_frame(data: bytes) -> Frame | None:
    try:
        return _decode_frame(data)
    except ValueError:
        return None
