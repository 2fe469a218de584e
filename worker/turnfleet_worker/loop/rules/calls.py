"""The scheduler: which of a reply's calls start when, while it streams and after."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Raw

from turnfleet_broker import records
from turnfleet_broker.records import encode
from turnfleet_broker.results import ENDINGS
from turnfleet_worker.loop.actions import Action, CheckPool, Classify, Dispatch, Expire, Log, Rest
from turnfleet_worker.loop.round import Call
from turnfleet_worker.loop.rules import children, permissions

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


def schedule(state: State, agent: Agent) -> list[Action] | None:
    if not (state.step.open or state.calls.open):
        return None
    return [*_starts(state, agent), *watch_queue(state, agent)]


def refuse_waiting(state: State, why: str) -> list[Action]:
    return [_refuse(call, why) for call in state.calls.unended.values() if call.waiting]


def watch_queue(state: State, agent: Agent) -> Iterator[Action]:
    for call in state.calls.unended.values():
        if call.asked_at and call.use:
            tool = agent.tools_by_name.get(call.use.name)
            timeout = tool.timeout if tool else agent.limits.queue_timeout
            yield Expire(call.id, reason=f"the caller did not answer within {timeout:g} s", at=call.asked_at + timeout)
            yield Rest(reason="it waits for the caller")
        elif call.queued_at:
            timeout = agent.limits.queue_timeout
            if call.look_at:
                yield CheckPool(call.id, call.pool, reason="it is still queued", at=call.look_at)
            why = f"no worker of pool {call.pool!r} took it within {timeout:g} s"
            yield Expire(call.id, reason=why, at=call.queued_at + timeout)


def _starts(state: State, agent: Agent) -> Iterator[Action]:
    calls, streaming = state.calls, state.step.open
    if calls.halt:
        yield from () if streaming else refuse_waiting(state, calls.halt)
        return
    if unclassified := [call for call in calls.unended.values() if call.traits is None]:
        yield from (Classify(call.id, call.final_use, reason="it is new") for call in unclassified)
        return

    yield from permissions.ask_ahead(state, agent)
    running, alone = 0, False
    for call in calls.unended.values():
        assert call.traits
        if not call.dispatched:
            # A reply may yet be discarded, so only its leading reads may start before it is in the log.
            if streaming and (call.problem or not call.traits.read_only):
                return
            if running >= agent.limits.concurrent_calls or (running and (alone or not call.traits.concurrency_safe)):
                return
            why = (
                call.problem
                or children.too_many(state, agent, call)
                or ("" if call.traits.read_only else calls.halt_writes)
            )
            denied = "" if why else permissions.denial(state, agent, call)
            if why or denied:
                if not streaming:
                    if denied or call.traits.abort_siblings:  # logged, so that a coordinator that takes over knows too
                        yield Log(records.CallRefused(call.id, call.traits, denied), reason=why or denied)
                    yield _refuse(call, why or f"permission was denied: {denied}")
                return
            if (hindrance := permissions.clear(state, agent, call, alone=not running)) is not None:
                yield from hindrance
                return
            use = call.final_use
            yield Dispatch(
                records.CallDispatched(
                    call.id, call.pool, call.traits, state.unknown.key_for(use), children.share_usd(state, agent, call)
                ),
                records.CallStarted(call.id, use.name, use.id, use.input),
                state.permits.approved_schema(call),
                reason="it may run now",
            )
        running, alone = running + 1, alone or not call.traits.concurrency_safe


def _refuse(call: Call, why: str) -> Action:
    assert call.use
    content = Raw(encode(ENDINGS["not_run"] % why.rstrip(".")))
    return Log(records.CallEnded(call.id, call.use.name, call.use.id, "not_run", content), reason=why)
