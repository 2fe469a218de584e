"""Looking at calls, and sending them to their pool."""

from turnfleet_broker import records
from turnfleet_broker.namespace import offer
from turnfleet_broker.records import Traits
from turnfleet_broker.runtime.claim import Batch
from turnfleet_tools.definition import InvalidInput
from turnfleet_worker.agent import Agent
from turnfleet_worker.driver import Driver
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
    return Classified(action.call, tool.traits(arguments), tool.pool)


async def dispatch(driver: Driver, action: Dispatch, batch: Batch) -> None:
    batch.dispatch(action.dispatched, action.started)


async def check_pool(driver: Driver, action: CheckPool, batch: Batch) -> None:
    served = await driver.coordinator.namespace.offered(offer("pool", action.pool))
    batch.log(records.CallDelayed(action.call, served))
    if not served:
        batch.log(records.Notice("no_tool_worker", f"Waiting: pool {action.pool!r} has no worker."))


async def expire(driver: Driver, action: Expire, batch: Batch) -> None:
    batch.expire(action.call, action.reason)
