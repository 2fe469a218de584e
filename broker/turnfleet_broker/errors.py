"""What can go wrong, sorted by who has to act."""


class TurnfleetError(Exception):
    """The base of every error that turnfleet raises on purpose."""


class ConfigError(TurnfleetError, ValueError):
    """An app, an agent, a tool, a setting or the Redis server is set up wrongly."""


class InvalidRequest(TurnfleetError, ValueError):
    """The caller passed something that can never be accepted. Nothing was stored."""


class UnknownAgent(InvalidRequest):
    """No worker has registered an agent of that name."""


class TooLarge(InvalidRequest):
    """An input, an image, a context or an answer is over its limit in bytes."""


class NotFound(TurnfleetError, LookupError):
    """The conversation or the turn does not exist, or no longer does."""


class Conflict(TurnfleetError):
    """The conversation is not in the state that the call needs. Nothing was changed."""


class Overloaded(TurnfleetError):
    """A queue or Redis's memory is full. Nothing was stored; try again later."""


class Unavailable(TurnfleetError):
    """Redis did not answer, or its replicas did not confirm, in time. The operation may have been applied."""
