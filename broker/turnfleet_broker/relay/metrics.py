"""The metrics of the intake, its replies and the webhooks' outbox."""

import asyncio
import time

from prometheus_client import Counter

from turnfleet_broker.namespace import Namespace
from turnfleet_broker.runtime.metrics import FleetGauge

_ENTRIES = Counter("turnfleet_intake_entries_total", "Intake entries that became turns, or dead letters.", ["outcome"])
_REPLIES = Counter("turnfleet_replies_total", "Replies for the streams that intake entries name.", ["outcome"])

ACCEPTED, REJECTED = _ENTRIES.labels("accepted"), _ENTRIES.labels("rejected")
DELIVERED, GIVEN_UP = _REPLIES.labels("delivered"), _REPLIES.labels("given_up")

INTAKE_BACKLOG = FleetGauge("turnfleet_intake_backlog", "Intake entries that are not turns yet.")
INTAKE_OLDEST = FleetGauge("turnfleet_intake_oldest_seconds", "How long the oldest intake entry has waited.")
WEBHOOK_BACKLOG = FleetGauge("turnfleet_webhook_backlog", "Webhooks that have been neither delivered nor given up.")
WEBHOOK_OLDEST = FleetGauge("turnfleet_webhook_oldest_seconds", "The age of the oldest event that `jobs` has not seen.")


async def measure_backlogs(namespace: Namespace) -> None:
    """Coordinators do this, so that the figures are there when `jobs` is not."""
    lease = namespace.settings.lease_seconds
    [(entries, waited_ms)], *partitions = await asyncio.gather(
        namespace.intake.run("backlog", ""),
        *(shard.run("backlog", "outbox:webhooks", "deliveries") for shard in namespace.partitions),
    )
    expires = time.monotonic() + 2 * lease
    INTAKE_BACKLOG.set(entries, expires)
    INTAKE_OLDEST.set(waited_ms / 1000, expires)
    WEBHOOK_BACKLOG.set(sum(unseen[0] + tried[0] for unseen, tried in partitions), expires)
    WEBHOOK_OLDEST.set(max(unseen[1] for unseen, _ in partitions) / 1000, expires)
