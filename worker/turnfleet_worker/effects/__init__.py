"""A handler for each action. It adds to the commit that is being built, or starts an effect that reports later."""

from turnfleet_worker.driver import Handler
from turnfleet_worker.effects import callbacks, calls, placement, step, summarise, turn
from turnfleet_worker.loop import actions

HANDLERS: dict[type, Handler] = {
    actions.Log: turn.log_record,
    actions.Alarm: turn.log_record,
    actions.End: turn.end,
    actions.CheckOutput: turn.check_output,
    actions.Relocate: placement.relocate,
    actions.Step: step.start,
    actions.Summarise: summarise.start,
    actions.Consult: callbacks.consult,
    actions.Join: turn.join,
    actions.Rest: turn.rest,
    actions.AwaitTools: placement.await_tools,
    actions.Interrupt: step.interrupt,
    actions.Classify: calls.classify,
    actions.Dispatch: calls.dispatch,
    actions.CheckPool: calls.check_pool,
    actions.Expire: calls.expire,
}
