"""Drives one conversation for as long as its claim lasts: fold, decide, perform."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any

from turnfleet_broker import genai, tracing
from turnfleet_broker.records import Entry, Record, Traced
from turnfleet_broker.runtime.batch import Batch
from turnfleet_broker.runtime.claim import Claim, Rewound
from turnfleet_worker.agent import Agent
from turnfleet_worker.loop.actions import Alarm
from turnfleet_worker.loop.decide import decide
from turnfleet_worker.loop.observations import Observation
from turnfleet_worker.loop.state import State, fold, observe

if TYPE_CHECKING:
    from opentelemetry.trace import Span

    from turnfleet_worker.coordinator import Coordinator

Handler = Callable[["Driver", Any, Batch], Awaitable[None]]

LINGER_SECONDS = 2.0
"""How long a waiting conversation keeps its slot. Most tools answer sooner, and parking costs two more scripts."""


class Unreadable(Exception):
    """The log does not hold the turn that was claimed."""


class Driver:
    def __init__(
        self, coordinator: "Coordinator", claim: Claim, state: State, handlers: Mapping[type, Handler]
    ) -> None:
        self.coordinator, self.claim, self.state = coordinator, claim, state
        self.effects: dict[str, asyncio.Task[None]] = {}
        self.outlasting = asyncio.TaskGroup()
        """Effects that need no claim. They keep the slot, and so are bounded and drained like all else."""
        self.lingers = True
        """Whether what the last decision waits for may come soon."""
        self.span: Span | None = None
        self._handlers = handlers
        self._reports: list[Record] = []
        self._after_commit: list[Callable[[], None]] = []
        self._observed = False
        self._next_at = self._park_at = math.inf
        self._cleared = False

    @property
    def agent(self) -> Agent:
        return self.coordinator.agent(self.state.turn.path)

    def observe(self, observation: Observation) -> None:
        observe(self.state, observation)
        self._observed = True
        self.claim.woken.set()

    def report(self, record: Record) -> None:
        """Log what an effect has found out. Unlike a decision, it is sent again until it is in the log."""
        self._reports.append(record)
        self.claim.woken.set()

    def after_commit(self, callback: Callable[[], None]) -> None:
        """Call this if the batch that is being built gets applied."""
        self._after_commit.append(callback)

    def spawn(self, name: str, effect: Coroutine[Any, Any, None]) -> None:
        """The conversation keeps its slot until the effect has ended."""
        task = self.effects[name] = asyncio.create_task(effect)
        task.add_done_callback(lambda _: self.claim.woken.set())

    async def stop_effect(self, name: str) -> None:
        if task := self.effects.get(name):
            await asyncio.sleep(0)  # one that has not begun would end without a word
            task.cancel()
            await asyncio.wait([task])

    def park(self, batch: Batch, until: float = math.inf) -> None:
        """Give up the slot until there is news, until that time, or until the next action is due."""
        until = min(until, self._next_at)
        batch.park(until if until < math.inf else None)
        if until < math.inf:
            partition = self.claim.source.partition
            self.after_commit(lambda: self.coordinator.timers.expect(partition, until - self.claim.now()))

    async def run(self) -> None:
        """Return once the claim has been given up."""
        self.claim.tail = self.state.tail
        await self._read()
        turn = self.state.turn
        with genai.invoke_agent(self.agent.name, self.claim.key, turn.id, turn.trace) as self.span:
            if self.span and not turn.trace:
                self.report(Traced(tracing.current()))
            try:
                while True:
                    try:
                        if await self._advance():
                            return
                    except Rewound:
                        await self._start_over()
                    await self._read()
            finally:
                await self._drop_effects()

    async def _read(self) -> None:
        claim = self.claim
        claim.woken.clear()
        self._fold(claim.news())
        while claim.behind:
            try:
                await self._catch_up()
            except Rewound:
                await self._start_over()
        if self.state.turn.id != claim.turn:
            raise Unreadable

    async def _start_over(self) -> None:
        await self._drop_effects()
        self.state = State()

    async def _advance(self) -> bool:
        claim, batch = self.claim, Batch()
        # Not before what it has reported is folded, or the rules would ask for it again.
        for name in [name for name, task in self.effects.items() if task.done() and not self._reports]:
            if not (task := self.effects.pop(name)).cancelled():
                task.result()
        if self.coordinator.out_of_time and not self._reports:
            await self._drop_effects()
            batch.hand_over()

        self._after_commit.clear()
        if not batch.releases:
            await self._perform(batch)
        # After the decisions, which were made without them.
        reported = 0 if batch.releases else len(self._reports)
        for record in self._reports[:reported]:
            batch.log(record)
        if not batch.operations and not self._park_if_due(batch):
            await self._sleep(min(self._next_at, self._park_at))
            return False

        applied, entries = await claim.commit(batch)
        self._fold(entries)
        if applied:
            del self._reports[:reported]
            self._cleared |= batch.makes_progress
            if not batch.releases:
                await self._catch_up()
            for callback in self._after_commit:
                callback()
        return applied and batch.releases

    async def _perform(self, batch: Batch) -> None:
        """Perform the actions that are due. Those that only observe need no commit before the next decision."""
        self._observed = True
        while self._observed and not batch.operations:
            self._observed, self.lingers, now = False, True, self.claim.now()
            actions = decide(self.state, self.agent)
            self._next_at = min((action.at for action in actions if action.at > now), default=math.inf)
            due = [action for action in actions if action.at <= now]
            for action in [action for action in due if isinstance(action, Alarm)] or due:
                if batch.releases:
                    break
                if not (action.lengthy and self._leaving):
                    await self._handlers[type(action)](self, action, batch)
                elif not self.effects and not self._reports:
                    batch.hand_over()

    @property
    def _leaving(self) -> bool:
        """A suspect that has made progress makes room for the next suspect."""
        return self.coordinator.draining or (self._cleared and self.claim.source.suspect)

    def _park_if_due(self, batch: Batch) -> bool:
        now = self.claim.now()
        self._park_at = math.inf if self.effects else min(self._park_at, now + LINGER_SECONDS)
        if self.effects or (now < self._park_at and self.lingers and not self._leaving):
            return False
        self.park(batch)
        return True

    async def _sleep(self, until: float) -> None:
        if until == math.inf:
            await self.claim.woken.wait()
            return
        timer = asyncio.get_running_loop().call_later(until - self.claim.now() + 0.001, self.claim.woken.set)
        await self.claim.woken.wait()
        timer.cancel()

    async def _catch_up(self) -> None:
        while self.claim.behind:
            self._fold((await self.claim.commit(Batch()))[1])

    def _fold(self, entries: list[Entry]) -> None:
        for entry in entries:
            fold(self.state, entry)

    async def _drop_effects(self) -> None:
        if self.effects:
            for task in self.effects.values():
                task.cancel()
            await asyncio.wait(self.effects.values())
            self.effects.clear()
        self._reports.clear()
