"""A webhook's request, as https://www.standardwebhooks.com specifies it."""

import base64
import hmac
import time
from datetime import UTC, datetime
from typing import Any

from turnfleet_broker.keys import split_key
from turnfleet_broker.records import ApprovalRequested, TurnEnded, encode
from turnfleet_broker.relay.deliveries import Logged


def payload(logged: Logged) -> bytes | None:
    """None for a record that is neither a result nor an approval request."""
    tenant, conversation = split_key(logged.key)
    data: dict[str, Any] = {"tenant": tenant, "conversation": conversation}
    match record := logged.record:
        case TurnEnded():
            kind = "result"
            data |= {"turn": record.turn, "result": record.result}
        case ApprovalRequested():
            kind, call_id = "approval_requested", "/".join([*logged.key.split("/")[1:], record.call])
            data |= {"call_id": call_id, "name": record.name, "input": record.input, "reason": record.reason}
        case _:
            return None
    return encode({"type": kind, "timestamp": datetime.fromtimestamp(logged.at, UTC), "data": data})


def headers(logged: Logged, body: bytes, signing_keys: list[bytes]) -> dict[str, str]:
    id, now = f"msg_{logged.fingerprint}", str(int(time.time()))
    signatures = (hmac.digest(key, f"{id}.{now}.".encode() + body, "sha256") for key in signing_keys)
    return {
        "content-type": "application/json",
        "user-agent": "turnfleet",
        "webhook-id": id,
        "webhook-timestamp": now,
        "webhook-signature": " ".join(f"v1,{base64.b64encode(each).decode()}" for each in signatures),
    }
