"""An input that begins with one of the agent's commands. Any other slash is only talk."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_broker.transcript import read_blocks
from turnfleet_worker.agent import SHIPPED_COMMANDS
from turnfleet_worker.loop.actions import Action, Consult, Log
from turnfleet_worker.loop.rules import limits
from turnfleet_worker.loop.slices import PerTurn, on
from turnfleet_worker.loop.turn import end
from turnfleet_worker.prompt.commands import parse_invocation

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


_MAX_CHAINED = 10
_SLASH = re.compile(rb'"text":"(?:\s|\\[nrt])*/')
"""Spares most inputs the parsing."""


@dataclass(slots=True)
class Invocation(PerTurn):
    name: str = ""
    arguments: str = ""
    chained: int = 0
    tools: tuple[str, ...] | None = None
    """The caller's choice, which holds for a chained input too."""
    outcome: records.Commanded | None = None
    stopped: bool = False

    @property
    def next_input(self) -> str:
        return self.outcome.then if self.outcome and not self.stopped and self.chained < _MAX_CHAINED else ""

    @on(records.TurnStarted)
    def start(self, record: records.TurnStarted, state: State) -> None:
        # A sub-agent's input is a model's words, which must not reach a command.
        if state.turn.asks_model and not record.lineage and _SLASH.search(record.content):
            *before, last = read_blocks(record.content)
            if all(block.type != "text" for block in before):  # else the input begins with other words
                self.name, self.arguments = parse_invocation(last.text) or ("", "")
                self.chained, self.tools = record.chained, record.tools

    @on(records.Commanded)
    def finish(self, record: records.Commanded, state: State) -> None:
        self.outcome = record

    @on(records.Stop)
    def stop(self, record: records.Stop, state: State) -> None:
        """Even if the turn's own result is settled by now."""
        self.stopped = True


def run(state: State, agent: Agent) -> list[Action] | None:
    invoked = state.command
    if invoked.outcome:
        goes_on = invoked.outcome.prompt or state.turn.compact is not None
        return None if goes_on else end(state, "completed", "command")
    if invoked.name not in agent.commands_by_name or state.step.attempt:
        return None
    if agent.commands_by_name[invoked.name]:
        return [Consult("command", invoked.name, reason="the input is a command")]
    return [
        Log(record, reason=f"/{invoked.name}") for record in _shipped(state, agent, invoked.name, invoked.arguments)
    ]


def _shipped(state: State, agent: Agent, name: str, arguments: str) -> list[records.Record]:
    def say(text: str) -> records.Commanded:
        return records.Commanded(name, answer=text)

    match name:
        case "compact" if limits.enforce(state, agent):  # else a customer could spend without end
            return [say("The conversation has reached its cost limit.")]
        case "compact":
            return [records.Commanded(name, compact=arguments)]
        case "clear":
            everything, size = (records.Span(0, state.number),), state.history.size(state)
            cleared = records.Edited("clear", everything, trigger="manual", before=size, after=state.prefix.tokens)
            return [cleared, say("The conversation has been cleared.")]
        case "model" if arguments in agent.models:
            return [records.ModelSet(arguments), say(f"The model is now {arguments}.")]
        case "model":
            refusal = "That model is not allowed. " if arguments else ""
            choices = ", ".join(sorted(agent.models))
            return [say(f"{refusal}The model is {state.choice.model_for(agent)}. You can choose: {choices}.")]
        case "cost":
            unpriced = " Some of it has no known price, and is left out." if state.spending.unpriced else ""
            return [say(f"This conversation has cost ${state.spending.conversation_usd:.4f}.{unpriced}")]
    lines = (
        f"{f'/{name} {command.argument_hint}'.strip()}: {command.description}"
        if command
        else f"/{name}: {SHIPPED_COMMANDS[f'/{name}']}"
        for name, command in sorted(agent.commands_by_name.items())
    )
    return [say("\n".join(lines))]
