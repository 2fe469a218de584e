"""Logging, checking a turn's answer, and ending it."""

import logging

from msgspec import Raw

from turnfleet_broker import genai, records
from turnfleet_broker.runtime.batch import Batch
from turnfleet_broker.transcript import text_block
from turnfleet_tools.schema import InvalidInput
from turnfleet_worker import tally
from turnfleet_worker.driver import Driver
from turnfleet_worker.effects import children
from turnfleet_worker.loop.actions import CheckOutput, End, Join, Log, Rest
from turnfleet_worker.loop.observations import OutputChecked
from turnfleet_worker.loop.state import State

log = logging.getLogger("turnfleet")


async def log_record(driver: Driver, action: Log, batch: Batch) -> None:
    batch.log(action.record)
    driver.after_commit(lambda: tally.count_record(driver.agent.name, action.record))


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
        tally.count_turn(agent, driver.state, result.status)
        ids = {"conversation": claim.key, "turn": claim.turn, "agent": agent.name}
        facts = {"status": result.status, "steps": result.steps, "unknown_calls": len(result.unknown_calls)}
        log.info("turn ended", extra=ids | facts)
        if driver.span:
            genai.end_turn(driver.span, result)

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
        trace=turn.trace,
    )
