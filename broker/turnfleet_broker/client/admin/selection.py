"""Which conversations an operator means."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, Self
from urllib.parse import quote, unquote

from msgspec import Struct

from turnfleet_broker import keys
from turnfleet_broker.client import checked
from turnfleet_broker.errors import InvalidRequest

MAX_IDS = 10_000

State = Literal["queued", "running", "waiting", "paused", "failed", "idle"]
"""`waiting` is parked in a turn. `failed` is idle after a turn that failed."""


class Selection(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The conversations that meet every condition. A sub-agent goes with its root."""

    conversations: Sequence[str] | None = None
    """Ids, which need `tenant`. An empty list selects nothing."""
    tenant: str | None = None
    agent: str | None = None
    labels: Mapping[str, str] = {}
    state: State | None = None
    reason: str | None = None
    """The turn that ended last failed, with this text in its reason, in either case. Another may be under way."""
    everything: bool = False
    """Calls that change something refuse a selection without a condition, unless this is set."""

    def __post_init__(self) -> None:
        """An empty value is refused, since an unset shell variable must not widen a selection."""
        if self.conversations is not None:
            if isinstance(self.conversations, str) or not isinstance(self.conversations, Sequence):
                raise InvalidRequest("conversations must be a list of ids")
            if len(self.conversations) > MAX_IDS:
                raise InvalidRequest(f"a selection can name at most {MAX_IDS} conversations")
            for conversation in self.conversations:
                keys.checked_id(conversation, "a conversation id")
        if self.tenant is not None:
            keys.checked_id(self.tenant, "a tenant")
        if self.agent is not None and not keys.is_name(self.agent):
            raise InvalidRequest(f"{self.agent!r:.80} cannot be the name of an agent")
        if self.state is not None:
            checked.choice("state", self.state, State)
        if self.reason is not None and not checked.remark(self.reason).strip():
            raise InvalidRequest("a reason to select by must not be blank")
        if not isinstance(self.everything, bool):
            raise InvalidRequest(f"everything must be True or False, not {self.everything!r:.40}")
        checked.labels(self.labels)

    def check_deliberate(self) -> None:
        if not (self.everything or self.terms() or self.conversations is not None or self.state or self.reason):
            raise InvalidRequest("the selection has no condition; to mean every conversation, say so")

    @property
    def is_rule(self) -> bool:
        """Whether it can be told of a conversation that has yet to begin."""
        return self.conversations is None and self.state is None and self.reason is None

    def terms(self) -> set[str]:
        """Its tenant, agent and labels, as the indexes name them."""
        terms = set(checked.labels(self.labels))
        if self.tenant is not None:
            terms.add(tenant_term(self.tenant))
        if self.agent is not None:
            terms.add(f"agent:{self.agent}")
        return terms

    def named(self) -> frozenset[str] | None:
        """The keys of `conversations`."""
        if self.conversations is None:
            return None
        if self.tenant is None:
            raise InvalidRequest("conversation ids need a tenant, since each tenant has its own")
        return frozenset(keys.conversation_key(self.tenant, each) for each in self.conversations)

    def admits_reason(self, reason: str) -> bool:
        return self.reason is None or self.reason.casefold() in reason.casefold()

    @classmethod
    def of_terms(cls, terms: frozenset[str]) -> Self:
        return cls(
            tenant=next(map(unquote, values_of("tenant", terms)), None),
            agent=next(iter(values_of("agent", terms)), None),
            labels={name: values[0] for name, values in labels_of(terms).items()},
            everything=not terms,
        )


def tenant_term(tenant: str) -> str:
    return f"tenant:{quote(tenant, '')}"


def values_of(kind: str, terms: Iterable[str]) -> list[str]:
    return sorted(term.partition(":")[2] for term in terms if term.startswith(f"{kind}:"))


def labels_of(terms: Iterable[str]) -> dict[str, list[str]]:
    labels: dict[str, list[str]] = {}
    for label in sorted(map(unquote, values_of("label", terms))):
        name, _, value = label.partition("=")
        labels.setdefault(name, []).append(value)
    return labels
