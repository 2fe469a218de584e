"""What is counted when a step starts, a record is logged or a turn ends.

Each function is called by the coordinator whose commit did that, so folding a log again counts nothing twice.
"""

import math
from itertools import takewhile

from turnfleet_broker import records
from turnfleet_broker.results import Status
from turnfleet_worker import metrics
from turnfleet_worker.agent import Agent
from turnfleet_worker.loop.round import Call
from turnfleet_worker.loop.state import State


def count_step(agent: Agent, state: State, answered: list[Call]) -> None:
    """`answered` are the calls of the reply before, which the state has forgotten by now."""
    metrics.of_agent(agent.name).window_fill.observe(state.history.size(state) / state.windows.of(state, agent).tokens)
    if answered:
        _count_calls(agent, state, answered)


def count_turn(agent: Agent, state: State, status: Status) -> None:
    series, stopping = metrics.of_agent(agent.name), state.stopping
    series.turns[status].inc()
    series.turn_duration.observe(max(0, state.time - state.turn.started_at))
    if stopping.order and stopping.order.status == "cancelled":
        series.cancel_latency.observe(max(0, state.time - stopping.ordered_at))
    if ended := [call for call in state.calls.in_order if call.outcome]:
        _count_calls(agent, state, ended)


def count_record(agent: str, record: records.Record) -> None:
    if isinstance(record, records.Transition):
        metrics.TRANSITIONS.labels(agent, record.name).inc()
    elif isinstance(record, records.Edited):
        metrics.COMPACTIONS.labels(agent, record.stage, record.trigger or "content", "ok").inc()
        metrics.COMPACTED_TOKENS.labels(agent, record.stage, "before").inc(record.before)
        metrics.COMPACTED_TOKENS.labels(agent, record.stage, "after").inc(record.after)


def time_saved(calls: list[Call], replied_at: float) -> float:
    """How much later the leading reads would have ended, had they waited for the end of the reply."""
    group_began = would_end = did_end = replied_at
    shares = False
    for call in takewhile(_is_read, calls):
        safe = bool(call.traits and call.traits.concurrency_safe)
        if not (safe and shares):
            group_began = would_end
        would_end = max(would_end, group_began + call.ended_at - call.dispatched_at)
        did_end, shares = max(did_end, call.ended_at), safe
    return max(0, would_end - did_end)


def _is_read(call: Call) -> bool:
    return bool(call.dispatched and call.traits and call.traits.read_only)


def _count_calls(agent: Agent, state: State, calls: list[Call]) -> None:
    series, replied_at, all_ok = metrics.of_agent(agent.name), state.calls.replied_at, True
    series.batch_size.observe(len(calls))
    for call in calls:
        metrics.calls(agent.name, _tool(agent, call), call.outcome).inc()
        all_ok &= call.outcome == "ok"
    if 0 < calls[0].dispatched_at < replied_at:
        series.time_saved.inc(time_saved(calls, replied_at))
    if not all_ok:
        _count_aborts(agent, calls, state.stopping.ordered_at or math.inf)


def _count_aborts(agent: Agent, calls: list[Call], stopped_at: float) -> None:
    """What ended with the whole turn was not ended by a sibling."""
    failed = [call for call in calls if call.outcome != "ok" and call.ended_at < stopped_at]
    culprits = (call for call in failed if call.outcome == "unknown" or (call.traits and call.traits.abort_siblings))
    if culprit := min(culprits, key=lambda call: (call.ended_at, _was_given_up(call)), default=None):
        aborted = (call is not culprit and _was_given_up(call) and call.ended_at >= culprit.ended_at for call in failed)
        metrics.SIBLING_ABORTS.labels(agent.name, _tool(agent, culprit)).inc(sum(aborted))


def _was_given_up(call: Call) -> bool:
    return call.outcome in ("not_run", "interrupted")


def _tool(agent: Agent, call: Call) -> str:
    return call.use.name if call.use and call.use.name in agent.tools_by_name else metrics.UNKNOWN
