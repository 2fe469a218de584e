"""The runs of a schedule. Each goes through the intake, which makes exactly one turn of it."""

from collections.abc import Mapping

from turnfleet_broker.connection.commands import Argument
from turnfleet_broker.namespace import Namespace


class Runs:
    def __init__(self, namespace: Namespace, schedule: str) -> None:
        self._shard, self._name = namespace.intake, schedule

    async def look(self) -> tuple[float, float]:
        """When the last run was due, and the time, both by Redis's clock."""
        _, last_ms, now_ms = await self._shard.run("schedule", self._name, 0)
        return last_ms / 1000, now_ms / 1000

    async def note(self, due: float, fields: Mapping[str, Argument]) -> bool:
        """Without fields, the run is passed over. False if another process was first."""
        words = (word for pair in fields.items() for word in pair)
        noted, *_ = await self._shard.run("schedule", self._name, round(due * 1000), *words, durable=True)
        return bool(noted)
