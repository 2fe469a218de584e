"""Numbers, as a person reads them."""

from datetime import datetime


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    seconds = max(seconds, 0)  # after a failover, Redis's clock may have gone back
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    for unit, size, most in ("s", 1, 100), ("min", 60, 100), ("h", 3600, 48):
        if seconds < size * most:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds / 86400:.1f} d"


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def size(count: int) -> str:
    return f"{count / 2**30:,.1f} GB" if count >= 2**30 else f"{count / 2**20:,.1f} MB"
