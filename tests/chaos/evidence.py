"""All that a run observes, from outside the fleet. Times are the wall clock's, as in the workers' logs."""

import math
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.chaos import plan
from turnfleet import Result

COORDINATORS = {"coordinator-0", "coordinator-1"}
TOOL_WORKERS = {"tools-0", "tools-1"}
IN_FLIGHT_SECONDS = 0.5  # a request may reach Redis, or the model, a little after its sender has died


@dataclass
class Incident:
    """A time in which work may rightly be lost. Most faults give no such excuse."""

    cause: str
    silenced: list[str]  # the workers that could not renew their leases
    rewinds: bool  # Redis may have lost writes that no replica had confirmed
    began: float
    ended: float = math.inf

    def overlaps(self, since, until):
        return self.began <= until and since <= self.ended + IN_FLIGHT_SECONDS


@dataclass
class Answer:
    """What a person was shown, and did about it."""

    call_id: str
    input: dict
    verdict: str
    sent_at: float
    taken: bool = False  # the client has returned


@dataclass
class SeenTurn:
    plan: plan.Turn
    id: str = ""  # empty until it has been accepted
    steers: str = ""  # the id of the turn that it was sent to steer
    cancel_sent: bool = False
    cancelled: bool = False  # `cancel` said that it had stopped the turn
    result: Result | None = None
    ended_at: float = math.inf  # when its listener had the result
    answers: list[Answer] = field(default_factory=list)  # also to its sub-agents' calls
    heard: list = field(default_factory=list)  # by its listener, through all reconnections
    heard_at: dict[str, float] = field(default_factory=dict)  # each call's first result


@dataclass
class SeenConversation:
    plan: plan.Conversation
    turns: list[SeenTurn] = field(default_factory=list)
    deleted: bool = False
    # Read when all is over, and None if that failed or it was deleted:
    messages: list | None = None
    replay: list | None = None


@dataclass
class Evidence:
    conversations: list[SeenConversation] = field(default_factory=list)
    turns: dict[str, SeenTurn] = field(default_factory=dict)  # sub-agents' too; by the plan's id, which is the input
    requests: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # by step
    steers_in_view: dict[str, list] = field(default_factory=lambda: defaultdict(list))  # of each of those requests
    rejected: list[str] = field(default_factory=list)
    ledger: list = field(default_factory=list)
    faults: list[tuple[float, str]] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)
    mishaps: list[str] = field(default_factory=list)  # errors that reached a caller or a log, and crashes
    still_waiting: list[str] = field(default_factory=list)  # once all turns had ended, before the deletes
    leftovers: list[str] = field(default_factory=list)

    @contextmanager
    def incident(self, cause, silenced=(), rewinds=False):
        self.incidents.append(incident := Incident(cause, list(silenced), rewinds, time.time()))
        yield
        incident.ended = time.time()

    def note(self, cause, silenced):
        """An incident that has just happened."""
        now = time.time()
        self.incidents.append(Incident(cause, silenced, False, now - IN_FLIGHT_SECONDS, now))
