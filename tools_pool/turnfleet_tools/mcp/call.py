"""One call in flight, and what the server sends on its behalf."""

import asyncio
from contextvars import ContextVar
from typing import Any

import httpx2
from mcp import types

from turnfleet_tools.context import ToolContext
from turnfleet_tools.failures import describe_failure

CURRENT: ContextVar["Call | None"] = ContextVar("mcp_call", default=None)
"""The SDK carries a caller's context to whatever comes back in a result, or in the HTTP response to its request."""


class Call:
    def __init__(self, ctx: ToolContext) -> None:
        self.responses: list[httpx2.Response] = []
        self._ctx = ctx
        self._questions: set[asyncio.Task[Any]] = set()

    async def progress(self, progress: float, total: float | None, message: str | None) -> None:
        count = f"{progress:.10g}/{total:.10g}" if total else f"{progress:.10g}"
        self._ctx.progress(f"{message} ({count})" if message and total else message or count)

    async def ask(self, form: types.ElicitRequestFormParams) -> types.ElicitResult | types.ErrorData:
        # A task of its own, so that `end` can withdraw the question without cancelling the SDK's handler.
        question = asyncio.create_task(self._ctx.ask(form.message, form.requested_schema))
        self._questions.add(question)
        try:
            await asyncio.wait([question])
        finally:
            question.cancel()
            self._questions.remove(question)
        if question.cancelled():
            return types.ElicitResult(action="cancel")
        try:
            answer = question.result()
            return types.ElicitResult(action="decline" if answer is None else "accept", content=answer)
        except Exception as error:  # such as an answer that does not fit the form
            return types.ErrorData(code=types.INVALID_PARAMS, message=describe_failure(error))

    def end(self) -> None:
        for question in self._questions:
            question.cancel()
