"""One model call: stream it to the listeners and the scheduler, and report how it ended."""

import asyncio
import secrets
import time

from turnfleet_broker import records
from turnfleet_broker.results import Usage
from turnfleet_broker.runtime.claim import Batch
from turnfleet_broker.runtime.lease import LiveWriter
from turnfleet_broker.transcript import INTERRUPTED
from turnfleet_worker import metrics
from turnfleet_worker.driver import Driver
from turnfleet_worker.loop.actions import Interrupt, Step
from turnfleet_worker.loop.observations import Announced, Streaming
from turnfleet_worker.model.draft import Draft
from turnfleet_worker.model.errors import ModelError
from turnfleet_worker.model.request import build_request

_EFFECT = "step"


async def start(driver: Driver, action: Step, batch: Batch) -> None:
    attempt = secrets.token_hex(12)

    def stream() -> None:
        driver.observe(Streaming())
        driver.spawn(_EFFECT, _stream(driver, action, attempt))

    batch.log(records.StepStarted(attempt, action.reason, action.model))
    driver.after_commit(stream)


async def interrupt(driver: Driver, action: Interrupt, batch: Batch) -> None:
    await driver.stop_effect(_EFFECT)


async def _stream(driver: Driver, action: Step, attempt: str) -> None:
    draft = Draft(attempt, driver.state.history.use_ids)
    live = LiveWriter(driver.claim, draft.take_deltas)
    began, first_token, outcome = time.monotonic(), False, INTERRUPTED

    def on_news() -> None:
        nonlocal first_token
        if not first_token and draft.has_content:
            first_token = True
            metrics.FIRST_TOKEN.labels(action.model).observe(time.monotonic() - began)
        if draft.has_deltas:
            live.poke()
        for use in draft.take_uses():
            driver.observe(Announced(attempt, use))

    try:
        await driver.coordinator.api.stream(build_request(driver.state, driver.agent, action), draft, on_news)
    except ModelError as error:
        outcome = error.cause
        driver.report(records.StepAbandoned(attempt, error.cause, error.detail, draft.usage()))
    except asyncio.CancelledError:
        driver.report(draft.reply(INTERRUPTED))
        raise
    else:
        outcome = "ok"
        driver.report(draft.reply())
    finally:
        live.close()
        metrics.MODEL_DURATION.labels(action.model, outcome).observe(time.monotonic() - began)
        _count(action.model, draft.usage())


def _count(model: str, usage: Usage) -> None:
    for kind, tokens in (
        ("input", usage.input_tokens),
        ("output", usage.output_tokens),
        ("cache_read", usage.cache_read_input_tokens),
        ("cache_write", usage.cache_creation_input_tokens),
    ):
        if tokens:
            metrics.TOKENS.labels(model, kind).inc(tokens)
