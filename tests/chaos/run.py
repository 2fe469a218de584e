"""One run: load and faults, then calm, then the audit."""

import asyncio
import random
import time

from tests.chaos import faults, ledger, leftovers, logs
from tests.chaos.evidence import Evidence
from tests.chaos.fleet import Fleet
from tests.chaos.plan import LEASE_SECONDS
from tests.chaos.waiting import within

RECOVERY_SECONDS = 30 * LEASE_SECONDS
TIDYING_SECONDS = 8 * LEASE_SECONDS

# The longest calm before a fault. The tracks with quick faults rest more, so that all last about as long.
CALM_SECONDS = {"coordinator": 0.5, "tools": 0.5, "redis": 1, "network": 8}


async def run(strikes, folder, sabotaged):
    evidence = Evidence()
    logs.capture_callers(folder)
    async with Fleet(folder, evidence, sabotaged) as fleet:
        try:
            async with asyncio.TaskGroup() as tracks:
                for track, planned in strikes.items():
                    tracks.create_task(_play(fleet, track, planned))
            await fleet.wait_until_up()
        except* TimeoutError as group:  # what has been seen so far may say why
            evidence.mishaps += map(str, group.exceptions)
        await fleet.load.finish(RECOVERY_SECONDS)
        evidence.still_waiting = await leftovers.still_waiting(fleet)
        await fleet.load.audit(RECOVERY_SECONDS + len(evidence.conversations) / 10)

        async def tidy():
            evidence.leftovers = await asyncio.to_thread(list, leftovers.find(fleet))
            return not evidence.leftovers

        await within(TIDYING_SECONDS, tidy)
    evidence.rejected, evidence.ledger = fleet.api.rejected, ledger.read(fleet.ledger)
    evidence.mishaps += logs.errors(folder)
    return evidence


async def _play(fleet, track, strikes):
    for strike in strikes:
        rng = random.Random(strike.seed)
        await asyncio.sleep(rng.uniform(0, CALM_SECONDS[track]))
        for conversation in strike.wave:
            fleet.load.start(conversation)
        await asyncio.sleep(rng.uniform(0.2, 0.8))  # part of the wave is under way, and part is still to be sent
        fleet.evidence.faults.append((time.time(), f"{track}: {strike.kind}"))
        await faults.TRACKS[track][strike.kind](fleet, rng)
