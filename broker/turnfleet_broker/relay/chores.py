"""The part of the relaying that every coordinator does."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from turnfleet_broker.namespace import Namespace
from turnfleet_broker.relay.intake import Intake
from turnfleet_broker.relay.lead import keep_doing
from turnfleet_broker.relay.metrics import measure_backlogs
from turnfleet_broker.relay.outbox import stay_subscribed
from turnfleet_broker.relay.replies import Replies


def relays(namespace: Namespace, webhook_events: frozenset[str]) -> list[Coroutine[Any, Any, None]]:
    pause = namespace.settings.lease_seconds / 2

    async def measure() -> None:
        await measure_backlogs(namespace)
        await asyncio.sleep(pause)

    return [
        Intake(namespace).run(),
        *(Replies(namespace, partition).run() for partition in range(len(namespace.partitions))),
        stay_subscribed(namespace, webhook_events),
        keep_doing(measure, "backlogs", pause),
    ]
