"""The metrics of the intake and its replies."""

from prometheus_client import Counter

_ENTRIES = Counter("turnfleet_intake_entries_total", "Intake entries that became turns, or dead letters.", ["outcome"])
_REPLIES = Counter("turnfleet_replies_total", "Replies for the streams that intake entries name.", ["outcome"])

ACCEPTED, REJECTED = _ENTRIES.labels("accepted"), _ENTRIES.labels("rejected")
DELIVERED, GIVEN_UP = _REPLIES.labels("delivered"), _REPLIES.labels("given_up")
