"""What `decide` can ask for."""

from typing import ClassVar, Literal

from msgspec import Struct

from turnfleet_broker.records import CallDispatched, CallStarted, Record
from turnfleet_broker.results import Result
from turnfleet_broker.transcript import Block


class Action(Struct, frozen=True, kw_only=True):
    reason: str
    at: float = 0
    """Not before this time, on the log's clock."""
    lengthy: ClassVar[bool] = False
    """A coordinator that is leaving hands the conversation over instead."""


class Log(Action, frozen=True):
    record: Record


class Alarm(Log, frozen=True):
    """Once it is due, nothing else is done before it."""


class Step(Action, frozen=True):
    lengthy: ClassVar[bool] = True
    model: str
    max_tokens: int
    discard_on: frozenset[str]
    """The stop reasons for which the reply is not kept."""


class Summarise(Action, frozen=True):
    lengthy: ClassVar[bool] = True
    kind: Literal["digest", "memory", "full"]
    first: int
    last: int
    tokens: int
    from_cache: bool = False
    """Ask the agent's own model, which has the history cached."""


class Interrupt(Action, frozen=True):
    """Close the model's stream, and keep what has been shown."""


class Classify(Action, frozen=True):
    call: str
    use: Block


class Dispatch(Action, frozen=True):
    dispatched: CallDispatched
    started: CallStarted
    approved_schema: str = ""


class CheckPool(Action, frozen=True):
    call: str
    pool: str


class Expire(Action, frozen=True):
    """End a call, unless a worker has it."""

    call: str


class Relocate(Action, frozen=True):
    """Leave the turn to a coordinator that has its agent, with these tools."""

    tools: tuple[str, ...] = ()


class AwaitTools(Action, frozen=True):
    """Wait a while for a tool worker to say what a toolset has."""


class Consult(Action, frozen=True):
    """Call a hook or the policy, unless that is under way, and log its answer."""

    hook: str
    subject: str = ""


class Join(Action, frozen=True):
    turn: str


class Rest(Action, frozen=True):
    """What the conversation waits for will take long, so it should give up its slot at once."""


class CheckOutput(Action, frozen=True):
    text: str


class End(Action, frozen=True):
    result: Result
