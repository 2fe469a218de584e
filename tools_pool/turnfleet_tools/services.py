"""What a running call asks of the fleet through its context."""

from collections.abc import Mapping
from typing import Any

from turnfleet_broker.content import clean_text
from turnfleet_broker.records import encode
from turnfleet_broker.runtime.job import Ended, Job
from turnfleet_tools.context import ToolError
from turnfleet_tools.json_schema import JsonShape
from turnfleet_tools.schema import InvalidInput

_ENDED = "The call has been ended, or its conversation deleted."


class Services:
    __slots__ = ("_heartbeat_seconds", "_job")

    def __init__(self, job: Job, heartbeat_seconds: float) -> None:
        self._job, self._heartbeat_seconds = job, heartbeat_seconds

    async def asset(self, name: str, *value: str) -> str | None:
        try:
            return await self._job.asset(name, *value)
        except Ended:
            raise ToolError(_ENDED) from None

    async def ask(self, message: str, schema: Mapping[str, Any]) -> dict[str, Any] | None:
        shape = JsonShape(schema)
        try:
            answer = await self._job.ask(clean_text(message), encode(shape.schema), self._heartbeat_seconds)
            return None if answer == b"null" else dict(shape.decode(answer))
        except Ended:
            raise ToolError(_ENDED) from None
        except InvalidInput as error:
            raise ToolError(f"The caller's answer does not match what was asked for: {error}") from None
