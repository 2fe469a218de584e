"""A conversation's state: one slice per feature, each folded in the order given here."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from turnfleet_broker.records import START, Entry, number_of
from turnfleet_worker.context.autocompact import SideEffects
from turnfleet_worker.context.cache import PromptCache
from turnfleet_worker.context.history import History
from turnfleet_worker.context.summaries import Summaries
from turnfleet_worker.context.window import Windows
from turnfleet_worker.loop.observations import Observation
from turnfleet_worker.loop.round import Calls
from turnfleet_worker.loop.rules.children import Children
from turnfleet_worker.loop.rules.choice import Choice
from turnfleet_worker.loop.rules.commands import Invocation
from turnfleet_worker.loop.rules.compaction import Compacting
from turnfleet_worker.loop.rules.ending import Ending
from turnfleet_worker.loop.rules.hooks import HookCalls
from turnfleet_worker.loop.rules.length import Length
from turnfleet_worker.loop.rules.limits import Spending
from turnfleet_worker.loop.rules.permissions import Permits
from turnfleet_worker.loop.rules.placement import Placement
from turnfleet_worker.loop.rules.prefix import Prefix
from turnfleet_worker.loop.rules.presence import Presence
from turnfleet_worker.loop.rules.rejection import Rejections
from turnfleet_worker.loop.rules.reminders import Reminders
from turnfleet_worker.loop.rules.retries import Retries
from turnfleet_worker.loop.rules.setup import Introduction
from turnfleet_worker.loop.rules.steering import Steering
from turnfleet_worker.loop.rules.step import LastStep
from turnfleet_worker.loop.rules.stopping import Stopping
from turnfleet_worker.loop.rules.thinking import Thinking
from turnfleet_worker.loop.shared import Shared
from turnfleet_worker.loop.turn import Turn
from turnfleet_worker.loop.unknown import UnknownWrites
from turnfleet_worker.loop.unsaved import Unsaved


@dataclass(slots=True)
class State:
    tail: str = START
    """The last entry folded."""
    turn: Turn = field(default_factory=Turn)
    stopping: Stopping = field(default_factory=Stopping)
    placement: Placement = field(default_factory=Placement)
    prefix: Prefix = field(default_factory=Prefix)
    step: LastStep = field(default_factory=LastStep)
    choice: Choice = field(default_factory=Choice)
    retries: Retries = field(default_factory=Retries)
    length: Length = field(default_factory=Length)
    rejections: Rejections = field(default_factory=Rejections)
    ending: Ending = field(default_factory=Ending)
    calls: Calls = field(default_factory=Calls)
    shared: Shared = field(default_factory=Shared)
    permits: Permits = field(default_factory=Permits)
    hooks: HookCalls = field(default_factory=HookCalls)
    steering: Steering = field(default_factory=Steering)
    presence: Presence = field(default_factory=Presence)
    unknown: UnknownWrites = field(default_factory=UnknownWrites)
    history: History = field(default_factory=History)
    thinking: Thinking = field(default_factory=Thinking)
    cache: PromptCache = field(default_factory=PromptCache)
    spending: Spending = field(default_factory=Spending)
    windows: Windows = field(default_factory=Windows)
    summaries: Summaries = field(default_factory=Summaries)
    side_effects: SideEffects = field(default_factory=SideEffects)
    compacting: Compacting = field(default_factory=Compacting)
    reminders: Reminders = field(default_factory=Reminders)
    command: Invocation = field(default_factory=Invocation)
    children: Children = field(default_factory=Children)
    introduction: Introduction = field(default_factory=Introduction)
    unsaved: Unsaved = field(default_factory=Unsaved)

    @property
    def number(self) -> int:
        return number_of(self.tail)

    @property
    def time(self) -> float:
        return int(self.tail.partition("-")[2]) / 1000


def fold(state: State, entry: Entry) -> None:
    """In place, since copying would make a step cost more the longer the conversation is."""
    state.tail = entry.id
    for name, method in _FOLDS[type(entry.record)]:
        method(getattr(state, name), entry.record, state)


def observe(state: State, observation: Observation) -> None:
    for name, method in _FOLDS[type(observation)]:
        method(getattr(state, name), observation, state)


def _collect_folds() -> dict[type, list[tuple[str, Callable[[Any, Any, State], None]]]]:
    folds = defaultdict(list)
    for slot in fields(State):
        for cls in reversed(getattr(slot.default_factory, "__mro__", ())):
            for method in vars(cls).values():
                for kind in getattr(method, "folds", ()):
                    folds[kind].append((slot.name, method))
    return folds


_FOLDS = _collect_folds()
