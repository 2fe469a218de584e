"""Running a toolset in a tool worker, and telling the coordinators what it has."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from turnfleet_broker.runtime.toolsets import ToolLists
from turnfleet_broker.settings import Settings
from turnfleet_broker.waiting import wait_at_most
from turnfleet_tools.definition import Tool
from turnfleet_tools.toolset import Toolset, encode_list

log = logging.getLogger("turnfleet")


class Served:
    def __init__(self, toolset: Toolset, settings: Settings, adopt: Callable[[], None]) -> None:
        self.toolset, self._settings, self._adopt = toolset, settings, adopt
        self.tools: Sequence[Tool] = ()
        self._listed: Sequence[Tool] = ()
        self._changed = asyncio.Event()

    def list_only(self, tools: Sequence[Tool]) -> None:
        """Those that the model may be offered. A call to another would reach whichever tool has its name."""
        if (listed := tuple(tools)) != self._listed:
            self._listed = listed
            self._changed.set()

    async def serve(self) -> None:
        while True:
            try:
                await self.toolset.serve(self._offer)
            except Exception:
                log.exception("a toolset failed; starting it again", extra={"toolset": self.toolset.name})
            await asyncio.sleep(self._settings.heartbeat_seconds)

    async def publish(self, lists: ToolLists) -> None:
        """Once per lease also if nothing has changed: Redis may have lost the list, or there may never be one.

        Turns wait for a list that has never been published, so a server that is down gets an empty one.
        """
        while True:
            await wait_at_most(self._changed, self._settings.lease_seconds)
            changed = self._changed.is_set()
            self._changed.clear()
            await lists.publish(self.toolset.name, encode_list(self._listed), replace=changed)

    def _offer(self, tools: Sequence[Tool]) -> None:
        self.tools = tuple(tools)
        self._adopt()
        self._changed.set()
