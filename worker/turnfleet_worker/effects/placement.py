"""Leaving a turn for a coordinator that can run it, or for later."""

from turnfleet_broker import records
from turnfleet_broker.namespace import offer
from turnfleet_broker.runtime.batch import Batch
from turnfleet_worker.driver import Driver
from turnfleet_worker.loop.actions import AwaitTools, Relocate
from turnfleet_worker.loop.observations import Placed
from turnfleet_worker.loop.rules.placement import NO_COORDINATOR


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
