"""One piece of work that this process holds."""

from typing import NamedTuple

from turnfleet_broker.connection.shard import Shard


class Source(NamedTuple):
    """One stream of one partition."""

    partition: int
    shard: Shard
    stream: str

    @property
    def suspect(self) -> bool:
        return self.stream.endswith(":suspect")

    @property
    def background(self) -> bool:
        return self.stream == "turns:background"


class Lease:
    """A pending stream entry, and the token that every write on its behalf must show."""

    call = ""

    def __init__(self, source: Source, entry: str, key: str, turn: str, token: str) -> None:
        self.source, self.entry, self.key, self.turn, self.token = source, entry, key, turn, token
        self.deadline = 0.0
        """Until this reading of the monotonic clock, its work may keep the event loop blocked."""

    def hear(self, hint: bytes) -> None:
        """Takes a pub/sub message about this work."""
        raise NotImplementedError

    def renewed(self, verdict: bytes) -> None:
        """Takes what `renew.lua` said of it."""
        raise NotImplementedError
