"""Calling the app's hooks and policy. Each answer is logged together with what follows from it."""

import asyncio
import hashlib
import logging
from typing import Any

import msgspec
from msgspec.structs import replace

from turnfleet_broker import records
from turnfleet_broker.content import clean_text
from turnfleet_broker.keys import split_key
from turnfleet_broker.records import Answered
from turnfleet_broker.runtime.batch import Batch
from turnfleet_tools.changes import changes_of
from turnfleet_tools.context import ToolContext
from turnfleet_tools.functions import call
from turnfleet_tools.results import to_jsonable
from turnfleet_worker import metrics
from turnfleet_worker.driver import Driver
from turnfleet_worker.effects.questions import QUESTIONS, Question
from turnfleet_worker.loop.actions import Consult
from turnfleet_worker.policy import Allow, Ask, Deny
from turnfleet_worker.prompt.commands import Expand, Say

log = logging.getLogger("turnfleet")


async def consult(driver: Driver, action: Consult, batch: Batch) -> None:
    # One question about a call at a time, or the policy could rewrite what a hook is looking at.
    if (name := f"hook {action.subject or action.hook}") not in driver.effects:
        question = QUESTIONS[action.hook](driver, action.subject)
        shared = driver.state.shared
        asked = Answered(action.hook, action.subject, version=shared.version)
        driver.spawn(name, _ask(driver, question, asked, shared.encoded()))


async def _ask(driver: Driver, question: Question, asked: Answered, state: str) -> None:
    claim, (tenant, conversation) = driver.claim, split_key(driver.claim.key)
    # Turn ids repeat across conversations, as they come from callers' idempotency keys.
    occasion = f"{claim.key} {claim.turn} {asked.hook} {asked.subject or driver.state.turn.steps}"
    ctx = ToolContext(
        msgspec.json.decode(await claim.context()),
        state=msgspec.json.decode(state or "{}"),
        idempotency_key=hashlib.blake2b(occasion.encode(), digest_size=16).hexdigest(),
        tenant=tenant,
        conversation=conversation,
        turn=claim.turn,
        call_id=asked.subject,
    )
    try:
        async with asyncio.timeout(driver.agent.hooks.timeout):
            value = await call(question.function, ctx, *question.arguments)
        answer = replace(_read(asked, value), changes=changes_of(ctx, state) if question.may_change else None)
    except BaseException as error:  # even SystemExit: a hook ends its own call, not the process
        if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
            raise
        log.warning("a hook failed", extra={"hook": asked.hook, "conversation": claim.key}, exc_info=error)
        metrics.HOOK_FAILURES.labels(driver.agent.name, asked.hook).inc()
        # Not its message, which may hold the context.
        answer, value = replace(asked, verdict="failed", text=f"{asked.hook} failed ({type(error).__name__})"), None
    for record in (answer, *question.follows(answer, value)):
        driver.report(record)


def _read(asked: Answered, value: object) -> Answered:
    """Raises for an answer that this hook may not give, so that a guard does not pass by mistake."""
    if not isinstance(value, _MAY_ANSWER.get(asked.hook, object)):
        raise TypeError
    if isinstance(value, Deny):
        return replace(asked, verdict="deny", text=clean_text(value.reason).strip() or "no reason was given")
    if isinstance(value, Allow | Ask) and value.input is not None:
        asked = replace(asked, input=records.encode(to_jsonable({**value.input})).decode())
    if isinstance(value, Ask):
        return replace(asked, verdict="ask", text=clean_text(value.reason))
    if isinstance(value, str):  # blank text would be refused by the API, but does replace a result
        return replace(asked, text=clean_text(value) if value.strip() else "(no output)" * (asked.hook == "after_tool"))
    return asked


_MAY_ANSWER: dict[str, Any] = {
    "can_use_tool": Allow | Deny | Ask,
    "before_tool": Deny | None,
    "input_submitted": str | Deny | None,
    "after_tool": str | None,
    "before_compaction": str | None,
    "after_compaction": str | None,
    "stop": str | None,
    "system_context": str | None,
    "user_context": str | None,
    "command": str | Say | Expand,
}
