"""One model call: stream it to the listeners and the scheduler, and report how it ended."""

import asyncio
import secrets

from turnfleet_broker import records
from turnfleet_broker.runtime.batch import Batch
from turnfleet_broker.runtime.live import LiveWriter
from turnfleet_broker.transcript import INTERRUPTED
from turnfleet_worker import tally
from turnfleet_worker.driver import Driver
from turnfleet_worker.effects import batch_summary
from turnfleet_worker.loop.actions import Interrupt, Step
from turnfleet_worker.loop.observations import Announced, Streaming
from turnfleet_worker.memory import snapshot
from turnfleet_worker.model.draft import Draft
from turnfleet_worker.model.errors import ModelError
from turnfleet_worker.model.request import Request, build_request

MODEL_CALL = "model call"
_BACKGROUND_PLACE = 1e10
"""At a gate, behind every interactive turn."""


async def start(driver: Driver, action: Step, batch: Batch) -> None:
    if not await admitted(driver, action.model, batch):
        return
    attempt = secrets.token_hex(12)

    answered = driver.state.calls.in_order

    def stream() -> None:
        state = driver.state
        if state.unsaved.is_worth_saving(state) and (saved := snapshot(state)):
            driver.spawn("snapshot", driver.claim.save_snapshot(saved))
        tally.count_step(driver.agent, state, answered)
        driver.observe(Streaming())
        driver.spawn(MODEL_CALL, _stream(driver, build_request(driver.state, driver.agent, action), action, attempt))

    batch.log(records.StepStarted(attempt, action.reason, action.model))
    driver.after_commit(stream)
    if driver.agent.options.batch_summary_model and action.reason == "tool_results":
        batch_summary.start(driver, batch)


async def admitted(driver: Driver, model: str, batch: Batch) -> bool:
    """If not, the batch now stops the turn, or parks it at a gate."""
    admission, turn = driver.coordinator.admission, driver.state.turn
    if await admission.overspent(driver.claim.tenant):
        batch.log(records.Stop(turn.id, "limit_reached", "tenant_spend_usd"))
    elif wait := await admission.wait_for(driver.claim, model):
        if turn.last_notice != wait.code:
            batch.log(records.Notice(wait.code, wait.message))
        batch.queue_at(wait.gate, turn.started_at + _BACKGROUND_PLACE * turn.background)
        driver.park(batch)
    else:
        return True
    return False


async def interrupt(driver: Driver, action: Interrupt, batch: Batch) -> None:
    await driver.stop_effect(MODEL_CALL)


async def _stream(driver: Driver, request: Request, action: Step, attempt: str) -> None:
    coordinator, tenant = driver.coordinator, driver.claim.tenant
    draft = Draft(attempt, driver.state.history.use_ids)
    live = LiveWriter(driver.claim, draft.take_deltas)

    def on_news() -> None:
        if draft.has_deltas:
            live.poke()
        for use in draft.take_uses():
            driver.observe(Announced(attempt, use))

    def abandoned(cause: str, detail: str, retry_after: float = 0) -> records.StepAbandoned:
        return records.StepAbandoned(attempt, cause, detail, draft.usage, draft.cost_usd, retry_after)

    record: records.Record | None = None
    try:
        await coordinator.caller.call(request, draft, driver.agent.name, tenant, driver.state.turn.background, on_news)
        discarded = draft.stop_reason in action.discard_on
        record = abandoned(draft.stop_reason, draft.explanation) if discarded else draft.reply()
    except ModelError as error:
        record = abandoned(error.cause, error.detail, error.retry_after)
    except asyncio.CancelledError:
        record = draft.reply(INTERRUPTED)
        raise
    finally:
        live.close()
        if record:
            driver.report(record)
