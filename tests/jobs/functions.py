"""An arq worker as a project would already have it. It knows nothing of turnfleet."""

import asyncio
import json
import os

from arq import func
from arq.connections import RedisSettings


async def refund(ctx, customer: str, order_id: str, cents: int = 100) -> dict:
    """Refund part of an order.

    Args:
        order_id: As printed on the receipt.
    """
    await ctx["redis"].rpush(f"runs:{order_id}", ctx["job_id"])
    if cents < 0:
        raise ValueError("cents must be positive")
    return {"customer": customer, "cents": cents}


async def hold(ctx, label: str) -> str:
    """Run until released."""
    try:
        await ctx["redis"].rpush(f"runs:{label}", "started")
        while not await ctx["redis"].exists(f"release:{label}"):
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        await ctx["redis"].rpush(f"runs:{label}", "cancelled")
        raise
    return "released"


COMMON = {
    "functions": [refund, hold, func(hold, name="brief", timeout=0.05), func(refund, name="forgetful", keep_result=0)],
    "redis_settings": RedisSettings.from_dsn(os.environ.get("ARQ_REDIS_URL", "redis://unused")),
    "allow_abort_jobs": True,
    "max_tries": 1,
    "poll_delay": 0.02,
}
JSON = COMMON | {"job_serializer": lambda data: json.dumps(data, default=repr), "job_deserializer": json.loads}
PICKLE = COMMON | {"queue_name": "pickled"}
