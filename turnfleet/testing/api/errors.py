"""The one way in which a rule says no."""


class Rejected(Exception):
    """A request that the real API would refuse, with the message and status that it would use."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
