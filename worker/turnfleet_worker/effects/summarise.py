"""Making a summary: one that the turn waits for, or one in the background."""

import asyncio
import copy
import secrets
import time

from turnfleet_broker import records
from turnfleet_broker.runtime.batch import Batch
from turnfleet_worker import metrics
from turnfleet_worker.context.material import passages
from turnfleet_worker.context.summaries import MAX_FAILURES, PATIENCE_SECONDS, is_useless
from turnfleet_worker.context.window import OVERFLOWS
from turnfleet_worker.driver import Driver
from turnfleet_worker.effects.step import MODEL_CALL, admitted
from turnfleet_worker.loop.actions import Summarise
from turnfleet_worker.loop.causes import Cause
from turnfleet_worker.loop.observations import Summarising
from turnfleet_worker.model.errors import ModelError
from turnfleet_worker.model.request import summary_request
from turnfleet_worker.model.summariser import BadSummary, Summariser


async def start(driver: Driver, action: Summarise, batch: Batch) -> None:
    state, agent, awaited = driver.state, driver.agent, action.kind == "full"
    if awaited and not await admitted(driver, state.choice.model_for(agent), batch):
        return
    if not awaited and await driver.coordinator.admission.overspent(driver.claim.tenant):
        return
    started = records.SummaryStarted(secrets.token_hex(8), action.kind, action.first, action.last, action.tokens)
    job = _Job(driver, action, started)

    def begin() -> None:
        if awaited:
            driver.observe(Summarising())
            driver.spawn(MODEL_CALL, job.awaited())
        else:
            driver.outlasting.create_task(job.in_background())

    batch.log(started)
    driver.after_commit(begin)


class _Job:
    """Takes all that it needs from the state at once, since the state moves on."""

    def __init__(self, driver: Driver, action: Summarise, started: records.SummaryStarted) -> None:
        state, agent = driver.state, driver.agent
        self._driver, self._action, self._id = driver, action, started.id
        self._trips_breaker = state.summaries.failures == MAX_FAILURES - 1
        self._agent, self._own_model = agent.name, state.choice.model_for(agent)
        background = state.turn.background or action.kind != "full"
        window = state.windows.of(state, agent)
        summariser = Summariser(driver.coordinator.caller, agent, window, driver.claim.tenant, background)
        self._summariser, self._task = (
            summariser,
            summariser.task(action.tokens, state.turn.compact or "", state.hooks.instructions),
        )
        self._cached = summary_request(state, agent, summariser.max_tokens, self._task) if action.from_cache else None
        items = [copy.copy(item) for item in state.history.items if action.first <= item.number <= action.last]
        # Instructions of the caller's may ask for what a digest has left out.
        afresh = action.kind == "digest" or state.turn.compact
        known = [] if afresh else [state.summaries.memory, *state.summaries.digests]
        self._passages = passages(items, [span for span in known if span and span.last <= action.last])

    async def awaited(self) -> None:
        try:
            record = await self._summarise(None)
        except asyncio.CancelledError:
            self._driver.report(self._record())
            raise
        self._driver.report(record)

    async def in_background(self) -> None:
        await self._driver.claim.settle_summary(await self._summarise(PATIENCE_SECONDS))

    async def _summarise(self, seconds: float | None) -> records.Summarised:
        began, action, text, problem = time.monotonic(), self._action, "", ""
        try:
            async with asyncio.timeout(seconds):
                text = await self._make()
            if is_useless(text, action.tokens):
                raise BadSummary("the summary was hardly shorter than what it stands for")
        except ModelError as error:
            problem = "" if error.cause == Cause.DEFERRED else error.detail
        except BadSummary as error:
            text, problem = "", str(error)
        except TimeoutError:  # most likely it waited for the rate limit
            pass
        outcome = "ok" if text else "failed" if problem else "given_up"
        metrics.SUMMARY_DURATION.labels(self._agent, action.kind, outcome).observe(time.monotonic() - began)
        if problem:
            stage, trigger = ("autocompact", action.reason) if action.kind == "full" else ("collapse", "background")
            metrics.COMPACTIONS.labels(self._agent, stage, trigger, "failed").inc()
            metrics.BREAKER_TRIPS.labels(self._agent).inc(self._trips_breaker)
        return self._record(text, problem)

    async def _make(self) -> str:
        if self._cached:
            try:
                return await self._summariser.ask(self._cached)
            except ModelError as error:
                if error.cause not in OVERFLOWS:  # we may not know the model's own window yet
                    raise
        return await self._summariser.of_passages(self._passages, self._task, self._own_model)

    def _record(self, text: str = "", problem: str = "") -> records.Summarised:
        return records.Summarised(self._id, text, problem, self._summariser.usage, self._summariser.cost_usd)
