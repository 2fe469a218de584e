"""Whether a call may run: the mode, the policy, a person, and the hook before it, in that order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from turnfleet_broker import records
from turnfleet_broker.results import SCHEMA_CHANGED, CallSummary
from turnfleet_worker.built_in import SUBAGENT_POOL
from turnfleet_worker.combining import strictest
from turnfleet_worker.loop.actions import Action, Consult, Log, Rest
from turnfleet_worker.loop.round import Call
from turnfleet_worker.loop.slices import PerTurn, on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


POLICY, BEFORE_TOOL = "can_use_tool", "before_tool"


@dataclass(slots=True)
class Permit:
    checked_at: int = -1
    """`Shared.version` as of the policy's answer."""
    denied: str = ""
    wants_approval: bool = False
    why: str = ""
    requested_at: float = 0
    schema: str = ""
    rewritten: str = ""
    """Like `schema`, as it was when a person was asked."""
    approved: bool = False
    announced: bool = False
    """`before_tool` has had its say."""


@dataclass(slots=True)
class Permits(PerTurn):
    mode: records.Mode = "default"
    by_call: dict[str, Permit] = field(default_factory=dict)
    denials: list[CallSummary] = field(default_factory=list)

    def of(self, call: str) -> Permit:
        return self.by_call.get(call) or _UNASKED

    def approved_schema(self, call: Call) -> str:
        return self.of(call.id).schema

    @on(records.TurnStarted)
    def start(self, record: records.TurnStarted, state: State) -> None:
        self.mode = record.mode

    @on(records.StepStarted)
    def forget(self, record: records.StepStarted, state: State) -> None:
        self.by_call = {}

    @on(records.Answered)
    def hear(self, record: records.Answered, state: State) -> None:
        if record.hook in (POLICY, BEFORE_TOOL) and state.step.owns(record.subject):
            permit = self.by_call.setdefault(record.subject, Permit())
            if record.verdict in ("deny", "failed"):
                permit.denied = record.text
            elif record.hook == POLICY:
                permit.checked_at, permit.wants_approval, permit.why = (
                    record.version,
                    record.verdict == "ask",
                    record.text,
                )
            else:
                permit.announced = True

    @on(records.ApprovalRequested)
    def request(self, record: records.ApprovalRequested, state: State) -> None:
        permit = self.by_call.setdefault(record.call, Permit())
        permit.requested_at, permit.schema = state.time, record.schema
        if call := state.calls.by_id.get(record.call):  # else its reply's entry is corrupt
            permit.rewritten = call.rewritten

    @on(records.ApprovalAnswered)
    def answer(self, record: records.ApprovalAnswered, state: State) -> None:
        permit = self.by_call.setdefault(record.call, Permit())
        permit.approved = record.approved
        if not record.approved:
            permit.denied = record.reason or "the call was not approved"

    @on(records.ChildEnded)
    def inherit_denials(self, record: records.ChildEnded, state: State) -> None:
        self.denials += (replace(each, call_id=f"{record.call}/{each.call_id}") for each in record.result.denials)

    @on(records.CallRefused)
    def note_denial(self, record: records.CallRefused, state: State) -> None:
        if record.denied and (call := state.calls.by_id.get(record.call)):
            use = call.final_use
            self.denials.append(CallSummary(call.id, use.name, msgspec.json.decode(use.input), reason=record.denied))


_UNASKED = Permit()


def mode_of(state: State, agent: Agent) -> records.Mode:
    return strictest(state.permits.mode, agent.permissions.mode)


def ask_ahead(state: State, agent: Agent) -> Iterator[Action]:
    """For all of a reply's calls at once, so that a person sees them together and may answer in any order."""
    timeout, streaming = agent.permissions.approval_timeout, state.step.open
    if not (agent.may_ask or state.permits.mode == "ask" or state.permits.by_call):
        return
    asks_about_any = agent.permissions.can_use_tool or mode_of(state, agent) == "ask"
    for call in state.calls.unended.values():
        if not (asks_about_any or call.id in state.permits.by_call or (call.traits and call.traits.approval)):
            continue  # quickly, since each decision comes this way
        if call.dispatched or call.problem or denial(state, agent, call):
            continue
        permit = state.permits.of(call.id)
        if permit.requested_at:
            if timeout and not permit.approved:
                why = f"nobody approved it within {timeout:g} s"
                yield Log(
                    records.ApprovalAnswered(call.id, False, "", why), reason=why, at=permit.requested_at + timeout
                )
        elif agent.permissions.can_use_tool and permit.checked_at < 0:
            yield Consult(POLICY, call.id, reason="the call is new")
        elif not streaming and (why := _why_approval(state, agent, call)):
            use = call.final_use
            yield Log(records.ApprovalRequested(call.id, use.name, use.id, use.input, why, call.schema), reason=why)


def denial(state: State, agent: Agent, call: Call) -> str:
    permit = state.permits.of(call.id)
    if permit.denied:
        return permit.denied
    if permit.approved and permit.schema != call.schema:
        return SCHEMA_CHANGED
    if permit.approved and permit.rewritten != call.rewritten:
        return "the policy has changed its input since it was approved; make the call again"
    if _is_write(call) and mode_of(state, agent) == "read_only":
        return "the agent is in read-only mode, and this call would change something"
    return ""


def clear(state: State, agent: Agent, call: Call, alone: bool) -> list[Action] | None:
    """For the call that is next in line: None if it may start now, else what has to happen first."""
    permit = state.permits.of(call.id)
    if not permit.approved:
        if permit.requested_at:
            return [Rest(reason="it waits for a person")] * alone
        if _why_approval(state, agent, call):
            return []
    if permit.announced:  # the hook has passed this input, so the policy may no longer rewrite it
        return None
    # A call before it may have used up an allowance that the policy has counted on.
    if agent.permissions.can_use_tool and permit.checked_at != state.shared.version:
        return [Consult(POLICY, call.id, reason="the policy has not seen the present state")]
    if agent.hooks.before_tool:
        return [Consult(BEFORE_TOOL, call.id, reason="the call is about to start")]
    return None


def _why_approval(state: State, agent: Agent, call: Call) -> str:
    if (permit := state.permits.of(call.id)).wants_approval:
        return permit.why or "the policy asks for approval"
    if call.traits and call.traits.approval:
        return "the tool needs approval"
    return "every write needs approval" if _is_write(call) and mode_of(state, agent) == "ask" else ""


def _is_write(call: Call) -> bool:
    """Starting a sub-agent is none, since the mode holds for its calls too."""
    return not (call.traits and call.traits.read_only) and call.pool != SUBAGENT_POOL
