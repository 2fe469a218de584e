"""Logging, checking a turn's answer, ending it, and passing it on."""

import logging

from msgspec import Raw

from turnfleet_broker import records
from turnfleet_broker.namespace import offer
from turnfleet_broker.runtime.batch import Batch
from turnfleet_broker.transcript import text_block
from turnfleet_tools.schema import InvalidInput
from turnfleet_worker import metrics
from turnfleet_worker.driver import Driver
from turnfleet_worker.effects import children
from turnfleet_worker.loop.actions import AwaitTools, CheckOutput, End, Join, Log, Relocate, Rest
from turnfleet_worker.loop.observations import OutputChecked, Placed
from turnfleet_worker.loop.rules.placement import NO_COORDINATOR
from turnfleet_worker.loop.state import State

log = logging.getLogger("turnfleet")


async def log_record(driver: Driver, action: Log, batch: Batch) -> None:
    batch.log(action.record)
    driver.after_commit(lambda: metrics.count_record(driver.agent.name, action.record))


async def join(driver: Driver, action: Join, batch: Batch) -> None:
    batch.join(action.turn)


async def rest(driver: Driver, action: Rest, batch: Batch) -> None:
    driver.lingers = False


async def check_output(driver: Driver, action: CheckOutput, batch: Batch) -> None:
    assert driver.agent.answer
    try:
        driver.observe(OutputChecked(driver.agent.answer.parse(action.text)))
    except InvalidInput as error:
        driver.observe(OutputChecked(problem=str(error)))


async def end(driver: Driver, action: End, batch: Batch) -> None:
    claim, agent, result = driver.claim, driver.agent, action.result

    def count() -> None:
        metrics.TURNS.labels(agent.name, result.status).inc()
        ids = {"conversation": claim.key, "turn": claim.turn, "agent": agent.name}
        log.info("turn ended", extra={**ids, "status": result.status, "steps": result.steps})

    state = driver.state
    is_child = len(state.turn.path) > 1
    if is_child:  # it lasts as long as its root
        batch.report(*children.report(result, state.side_effects.lines))
    elif agent.name == state.turn.agent:  # else we lack the agent, and do not know
        batch.retain(agent.limits.retention)
        if state.turn.asks_model or state.command.outcome:
            batch.idle_after(agent.limits.idle_timeout)
    if result.status == "completed" and state.command.next_input:
        batch.chain(_chained(state))
    batch.end(result)
    if idle := agent.limits.idle_timeout:
        driver.after_commit(lambda: driver.coordinator.timers.expect(claim.source.partition, idle))
    driver.after_commit(count)


def _chained(state: State) -> records.TurnStarted:
    turn, command = state.turn, state.command
    return records.TurnStarted(
        f"{turn.id.partition('-')[0]}-{command.chained + 1}",
        turn.agent,
        Raw(b"[%b]" % text_block(command.next_input)),
        "background" if turn.background else "interactive",
        tools=command.tools,
        mode=state.permits.mode,
        chained=command.chained + 1,
    )


def offer_of(path: tuple[str, ...], *tool: str) -> str:
    """A sub-agent is no agent that a caller could send to, past its parent's permissions."""
    return offer("agent" if len(path) == 1 else "subagent", "/".join(path), *tool)


async def await_tools(driver: Driver, action: AwaitTools, batch: Batch) -> None:
    settings, now = driver.coordinator.settings, driver.claim.now()
    if (waited := now - driver.state.turn.started_at) > settings.patience_seconds:
        batch.log(records.Notice("tools_missing", f"Going on without some tools: {action.reason}."))
        driver.after_commit(lambda: driver.observe(Placed()))
    else:
        driver.park(batch, now + min(0.02 + waited / 4, settings.heartbeat_seconds))


async def relocate(driver: Driver, action: Relocate, batch: Batch) -> None:
    coordinator, state, now = driver.coordinator, driver.state, driver.claim.now()
    path, since = state.turn.path, state.placement.unserved_since
    offers = [offer_of(path), *(offer("code", "/".join(path), tool) for tool in action.tools)]
    # The one that has the tools may only be restarting, or cut off by a failover.
    grace = coordinator.settings.patience_seconds if action.tools else 0
    offered = await coordinator.namespace.offered(*offers, grace=grace)
    if not offered and action.tools:  # calls to the tools that we lack will fail, and the turn go on
        driver.observe(Placed())
    elif not offered and not since:
        batch.log(records.Notice(NO_COORDINATOR, f"Waiting: {action.reason}."))
    elif not offered and now - since > coordinator.settings.patience_seconds:
        batch.log(records.Stop(state.turn.id, "failed", action.reason))
    else:  # quickly at first, and then slowly enough that a backlog of such turns does not keep us busy
        driver.park(batch, now + min((now - state.time) / 4, coordinator.settings.heartbeat_seconds))
