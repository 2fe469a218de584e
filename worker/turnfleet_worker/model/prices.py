"""What a model call cost."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from turnfleet_broker.errors import ConfigError
from turnfleet_broker.results import Usage

_WEB_SEARCH_USD = 0.01


@dataclass(frozen=True)
class Price:
    """US dollars per million tokens. Cache writes cost 1.25 times `input`, or twice for an hour."""

    input: float
    output: float
    cache_read: float
    long_prompt: float = math.inf
    """Above this many tokens of prompt, everything costs `long_factor` times as much."""
    long_factor: float = 1

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if value != each.default and not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise ConfigError(f"a price's {each.name} must be a finite number, 0 or more, not {value!r}")

    def of(self, raw: Mapping[str, Any]) -> float:
        usage = _usage(raw)
        for_an_hour = (raw.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
        written = 1.25 * (usage.cache_creation_input_tokens - for_an_hour) + 2 * for_an_hour
        total: float = (usage.input_tokens + written) * self.input + usage.output_tokens * self.output
        total += usage.cache_read_input_tokens * self.cache_read
        return total * (self.long_factor if usage.prompt_tokens > self.long_prompt else 1) / 1e6


# List prices of January 2027. Fast mode is priced under "<model>:fast", which the app has to supply.
PRICES = {
    "claude-fable-5-2": Price(8, 40, 0.20),
    "claude-opus-5-6": Price(4, 20, 0.20),
    "claude-opus-5-5": Price(4, 20, 0.20),
    "claude-sonnet-5-6": Price(2, 10, 0.10),
    "claude-sonnet-5-5": Price(2, 10, 0.10),
    "claude-haiku-5-5": Price(0.10, 0.50, 0.01, long_prompt=100_000, long_factor=5),
}


def rated_as(model: str, fast: bool) -> str:
    """Fast mode has prices and rate limits of its own."""
    return f"{model}:fast" if fast else model


def bill(prices: Mapping[str, Price], model: str, fast: bool, raw: Mapping[str, Any]) -> tuple[Usage, float | None]:
    """The tokens and their cost, which is None if any were used at a price that we do not know."""
    if "speed" in raw:  # a request for fast mode may be served without it
        fast = raw["speed"] == "fast"
    total = Usage()
    cost: float | None = _WEB_SEARCH_USD * ((raw.get("server_tool_use") or {}).get("web_search_requests") or 0)
    # The top level leaves out what compaction, the advisor and declined attempts used.
    for part in raw.get("iterations") or [raw]:
        name = part.get("model") or model
        price, usage = prices.get(rated_as(name, fast and name == model)), _usage(part)
        total += usage
        if price and cost is not None:
            cost += price.of(part)
        elif not price:
            cost = None
    return total, cost


def prompt_tokens(raw: Mapping[str, Any]) -> int:
    """The size of the context as the model last saw it, which a server tool's loop makes differ from the total."""
    own = [part for part in raw.get("iterations") or () if part.get("type") == "message"]
    return _usage(own[-1] if own else raw).prompt_tokens


def _usage(raw: Mapping[str, Any]) -> Usage:
    return Usage(*[raw.get(name) or 0 for name in Usage.__struct_fields__])
