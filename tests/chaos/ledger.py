"""What the tools really did: one file that all workers append to, and that outlives any of them."""

import os
import time
from typing import Literal

import msgspec


class Line(msgspec.Struct, frozen=True):
    what: Literal["began", "applied"]
    op: str  # names one call of the plan, whatever ids the fleet gives it
    call: str
    key: str
    worker: str
    at: float
    input: dict = {}


def write(what, op, ctx, **arguments):
    worker = os.environ["CHAOS_WORKER"]
    line = Line(what, op, ctx.call_id, ctx.idempotency_key, worker, time.time(), {"op": op, **arguments})
    with open(os.environ["CHAOS_LEDGER"], "ab", buffering=0) as file:  # one write, so no kill can tear it
        file.write(msgspec.json.encode(line) + b"\n")


def read(path):
    return msgspec.json.Decoder(Line).decode_lines(path.read_bytes()) if path.exists() else []
