"""What a coordinator knows without the log. It dies with the process, and the rules then see that it is missing."""

from typing import Any

from msgspec import Struct

from turnfleet_broker.records import Traits
from turnfleet_broker.transcript import Block


class Streaming(Struct, frozen=True):
    """This process is reading the open step's reply."""


class Summarising(Struct, frozen=True):
    """This process is making the full summary that the turn waits for."""


class Announced(Struct, frozen=True):
    """The reply's next call is complete, though the reply is not."""

    attempt: str
    use: Block


class Classified(Struct, frozen=True):
    """What the tool says of a call. It is logged when the call is dispatched."""

    call: str
    traits: Traits
    pool: str = ""
    problem: str = ""
    """Why the call cannot run at all."""
    schema: str = ""


class Placed(Struct, frozen=True):
    """No other coordinator is better suited to this turn."""


class OutputChecked(Struct, frozen=True):
    value: Any = None
    problem: str = ""


Observation = Streaming | Summarising | Announced | Classified | Placed | OutputChecked
