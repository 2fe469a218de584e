"""The models that the API knows."""

from collections.abc import Mapping
from dataclasses import dataclass

from .errors import Rejected


@dataclass(frozen=True)
class ModelSpec:
    """A model's limits, in tokens. What else it allows follows from the family in its name, such as "haiku"."""

    window: int = 1_000_000
    max_tokens: int = 128_000


KNOWN_MODELS: Mapping[str, ModelSpec] = {
    "claude-fable-5-2": ModelSpec(),
    "claude-opus-5-6": ModelSpec(),
    "claude-opus-5-5": ModelSpec(),
    "claude-sonnet-5-6": ModelSpec(),
    "claude-sonnet-5-5": ModelSpec(),
    "claude-haiku-5-5": ModelSpec(),
}


def find_model(name: str, overrides: Mapping[str, ModelSpec]) -> ModelSpec:
    spec = overrides.get(name) or KNOWN_MODELS.get(name)
    if spec is None:
        raise Rejected(f"model: {name}", status=404)
    return spec
