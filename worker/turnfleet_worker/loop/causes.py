"""Why an attempt gave no reply that is kept. The values are stored."""

from enum import StrEnum


class Cause(StrEnum):
    # Nothing was wrong with the call.
    LOST = "lost"
    DEFERRED = "deferred"
    HELD = "held"

    # Worth another try as it is.
    RATE_LIMIT = "rate_limit"
    OVERLOADED = "overloaded"
    SERVER_ERROR = "server_error"
    CONNECTION = "connection"
    STALLED = "stalled"

    # Worth another try with another request.
    REJECTED = "rejected"
    SIGNATURE = "signature"
    TOO_LONG = "too_long"
    TOO_LARGE = "too_large"

    # The same for every conversation, until a person has acted.
    AUTHENTICATION = "authentication"
    BILLING = "billing"
    SPEND_LIMIT = "spend_limit"

    FINAL = "final"

    # Stop reasons for which the reply is discarded.
    MAX_TOKENS = "max_tokens"
    REFUSAL = "refusal"
    SCHEMA = "schema_enforcement_failed"
    WINDOW = "model_context_window_exceeded"


PASSING = frozenset({Cause.RATE_LIMIT, Cause.OVERLOADED, Cause.SERVER_ERROR, Cause.CONNECTION, Cause.STALLED})
CREDENTIALS = frozenset({Cause.AUTHENTICATION, Cause.BILLING, Cause.SPEND_LIMIT})
