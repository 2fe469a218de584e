"""What goes down to a sub-agent, and what comes back."""

import secrets

from msgspec import Raw

from turnfleet_broker import tracing
from turnfleet_broker.content import clean_text
from turnfleet_broker.records import Lineage, TurnStarted, encode
from turnfleet_broker.results import Outcome, Result
from turnfleet_broker.transcript import text_block
from turnfleet_worker.driver import Driver
from turnfleet_worker.loop.rules.children import withheld_tools


def first_turn(driver: Driver, budget_usd: float | None, agent: str, prompt: str) -> TurnStarted:
    state, tools = driver.state, driver.agent.subagents_by_name[agent].tool_names
    withheld = withheld_tools(state, driver.agent)
    inherited = {key: value for key, value in state.shared.values.items() if not key.startswith("_")}
    return TurnStarted(
        secrets.token_hex(12),
        agent,
        Raw(b"[%b]" % text_block(clean_text(prompt))),
        "background" if state.turn.background else "interactive",
        tools=tuple(sorted(tools - withheld)) if tools & withheld else None,
        mode=state.permits.mode,
        lineage=Lineage(state.turn.path, budget_usd, inherited, state.unknown.keys, tuple(sorted(withheld))),
        trace=tracing.current(),
    )


def report(result: Result, wrote: list[str]) -> tuple[Outcome, str]:
    """For the parent's model. Of a sub-agent that did not finish, it has to know what was done all the same."""
    answer = result.text.strip() if result.output is None else encode(result.output).decode()
    unknown = [
        f"Outcome unknown; it may still happen: {call.name}({encode(call.input).decode()})"
        for call in result.unknown_calls
    ]
    if result.status == "completed":
        return "ok", "\n".join([answer or "(no output)", *unknown])
    lines = [
        f"The sub-agent ended as {result.status}: {result.reason}.",
        *(f"Before that, {line}." for line in wrote),
        *unknown,
    ]
    lines += [f"Its last words: {answer}"] * bool(answer)
    return "interrupted" if result.status == "cancelled" else "error", "\n".join(lines)
