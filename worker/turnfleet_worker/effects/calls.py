"""Looking at calls, and sending them to their pool."""

from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from turnfleet_broker import records
from turnfleet_broker.namespace import offer
from turnfleet_broker.records import Traits
from turnfleet_broker.results import Outcome
from turnfleet_broker.runtime.batch import Batch
from turnfleet_tools.context import ToolContext, ToolError
from turnfleet_tools.declared import CALLER_POOL
from turnfleet_tools.definition import Tool
from turnfleet_tools.schema import InvalidInput
from turnfleet_worker.agent import Agent
from turnfleet_worker.built_in import SUBAGENT_POOL
from turnfleet_worker.context import budget
from turnfleet_worker.context.reading import COORDINATOR_POOL, read_result
from turnfleet_worker.driver import Driver
from turnfleet_worker.effects import children
from turnfleet_worker.loop.actions import CheckPool, Classify, Dispatch, Expire
from turnfleet_worker.loop.observations import Classified


async def classify(driver: Driver, action: Classify, batch: Batch) -> None:
    driver.observe(_classified(action, driver.agent, driver.state.prefix.names))


def _classified(action: Classify, agent: Agent, offered: frozenset[str]) -> Classified:
    name = action.use.name
    tool = agent.tools_by_name.get(name)
    if tool is None or name not in offered:
        problem = f"there is no tool {name!r:.140}; the tools are: {', '.join(sorted(offered - {name})) or 'none'}"
        return Classified(action.call, Traits(), problem=problem)
    try:
        arguments = tool.parse(bytes(action.use.input))
    except InvalidInput as error:
        cautious = Traits(abort_siblings=tool.may_abort_siblings)
        return Classified(action.call, cautious, problem=f"its input is invalid: {error}")
    return Classified(action.call, tool.traits(arguments), tool.pool, schema=tool.schema_digest)


async def dispatch(driver: Driver, action: Dispatch, batch: Batch) -> None:
    """The four routes: a pool, the caller, a sub-agent, and the coordinator itself."""
    dispatched, started = action.dispatched, action.started
    if dispatched.pool not in (CALLER_POOL, COORDINATOR_POOL, SUBAGENT_POOL):
        state, guarded = driver.state.shared.encoded(), bool(driver.agent.hooks.after_tool)
        batch.dispatch(dispatched, started, state, action.approved_schema, guarded)
        return
    batch.log(dispatched)
    if dispatched.pool == CALLER_POOL:
        batch.log(replace(started, by_caller=True, key=dispatched.key))
        batch.await_caller(started, dispatched.traits, driver.claim.turn)
        return
    batch.log(started)
    tool = driver.agent.tools_by_name[started.name]
    arguments = tool.parse(bytes(started.input))
    if dispatched.pool == SUBAGENT_POOL:
        batch.spawn(started, dispatched.traits, children.first_turn(driver, dispatched.budget_usd, **arguments))
    else:
        outcome, content = await _answer(driver, tool, arguments)
        batch.log(records.CallEnded(started.call, started.name, started.use_id, outcome, Raw(content)))


async def _answer(driver: Driver, tool: Tool, arguments: dict[str, Any]) -> tuple[Outcome, bytes]:
    state, agent, stored = driver.state, driver.agent, None
    if tool is read_result and arguments["id"] not in state.hooks.withheld | state.hooks.in_round:
        stored = await driver.claim.record_at(arguments["id"]) if arguments["id"] > state.reminders.cleared_at else None
    given = {
        "stored": stored.content if isinstance(stored, records.CallEnded) else None,
        "tokens": budget.result_tokens(state.windows.of(state, agent), agent.compaction),
    }
    try:
        return "ok", tool.invoke(ToolContext(given), arguments)
    except ToolError as error:
        return "error", records.encode(str(error))


async def check_pool(driver: Driver, action: CheckPool, batch: Batch) -> None:
    served = await driver.coordinator.namespace.offered(offer("pool", action.pool))
    batch.log(records.CallDelayed(action.call, served))
    if not served:
        batch.log(records.Notice("no_tool_worker", f"Waiting: pool {action.pool!r} has no worker."))


async def expire(driver: Driver, action: Expire, batch: Batch) -> None:
    batch.expire(action.call, action.reason)
