from msgspec import Struct


class Traits(Struct, frozen=True, omit_defaults=True):
    """How one call may be run. The defaults are the cautious answers."""

    read_only: bool = False
    concurrency_safe: bool = False
    idempotent: bool = False
    approval: bool = False
    abort_siblings: bool = False
    interruptible: bool = True
