"""A schedule: a turn to send at the times of a cron expression."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from turnfleet_broker import keys
from turnfleet_broker.client import checked
from turnfleet_broker.client.client import Priority, WhenBusy
from turnfleet_broker.errors import ConfigError, InvalidRequest
from turnfleet_broker.records import encode

_LONGEST_CATCH_UP = 31 * 86400


@dataclass(frozen=True)
class Schedule:
    """`turnfleet jobs` sends each run once, however many replicas it has. The last fields are `Client.send`'s."""

    name: str
    cron: str
    """Five fields, or six with the seconds first."""
    agent: str
    input: str | Callable[[datetime], str]
    """Text, or a quick function of the time at which the run is due."""
    _: KW_ONLY
    timezone: str = "UTC"
    catch_up: float = 3600
    """How many seconds late a run may still be sent. Of several that were missed, only the last is."""
    conversation: str | None = None
    """By default a new one for each run."""
    tenant: str = "default"
    context: Mapping[str, Any] | None = field(default=None, repr=False)
    labels: Mapping[str, str] | None = None
    priority: Priority = "interactive"
    when_busy: WhenBusy = "queue"
    retention: float | None = None

    def __post_init__(self) -> None:
        if not keys.is_name(self.name):
            raise ConfigError(f"a schedule's name is 1 to 64 letters, digits, '_', '.' or '-', not {self.name!r:.80}")
        try:
            self._check_times()
            self._check_turn()
        except (ConfigError, InvalidRequest) as error:
            raise ConfigError(f"schedule {self.name!r}: {error}") from None

    def times(self, after: float) -> Iterator[datetime]:
        """Its runs later than `after`, which is in seconds since the epoch."""
        runs = CronSim(self.cron, datetime.fromtimestamp(after, ZoneInfo(self.timezone)))
        return (run for run in runs if run.timestamp() > after)  # a repeated hour's runs were due the first time

    def entry(self, due: datetime) -> dict[str, str | bytes]:
        """The intake entry of one run."""
        run = f"{self.name}-{due.astimezone(UTC):%Y%m%dT%H%M%SZ}"
        options = {"context": self.context and {**self.context}, "labels": self._labels, "retention": self.retention}
        return {
            "agent": self.agent,
            "input": self._text(due).encode(),
            "tenant": self.tenant,
            "conversation": self.conversation or run,
            "idempotency_key": run,
            "priority": self.priority,
            "when_busy": self.when_busy,
            **{name: encode(value) for name, value in options.items() if value is not None},
        }

    @property
    def _labels(self) -> dict[str, str]:
        return {"schedule": self.name, **(self.labels or {})}

    def _text(self, due: datetime) -> str:
        return self.input(due) if callable(self.input) else self.input

    def _check_times(self) -> None:
        try:
            now = datetime.now(ZoneInfo(self.timezone))
        except (KeyError, ValueError, TypeError, OSError):
            raise ConfigError(f"there is no time zone {self.timezone!r}; name one such as 'Europe/Berlin'") from None
        try:
            next(CronSim(str(self.cron), now))
        except (CronSimError, StopIteration) as error:
            raise ConfigError(f"{self.cron!r} is no cron expression that ever runs ({error or 'no match'})") from None
        if not isinstance(self.catch_up, int | float) or not 1 <= self.catch_up <= _LONGEST_CATCH_UP:
            raise ConfigError(f"catch_up must be between 1 second and 31 days, not {self.catch_up!r}")

    def _check_turn(self) -> None:
        if not callable(self.input):
            if not isinstance(self.input, str):
                raise ConfigError("input must be text, or a function that returns text")
            checked.content(self.input, ())
        keys.conversation_key(self.tenant, self.name if self.conversation is None else self.conversation)
        checked.context(self.context)
        checked.labels(self.labels)
        checked.labels(self._labels)
        checked.choice("priority", self.priority, Priority)
        checked.choice("when_busy", self.when_busy, WhenBusy)
        checked.retention_ms(self.retention)
