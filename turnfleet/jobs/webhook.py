"""A webhook: an endpoint of the app's that is told of results and approval requests."""

import base64
import binascii
import os
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, get_args
from urllib.parse import urlsplit

from turnfleet_broker import keys
from turnfleet_broker.errors import ConfigError

EventKind = Literal["result", "approval_requested"]

_LONGEST_TIMEOUT = 120
_LONGEST_DELAY = 12 * 3600  # arq forgets how often it has tried a job after a day
_MOST_RETRIES = 30


@dataclass(frozen=True)
class Webhook:
    """`turnfleet jobs` posts each event to it at least once, signed as Standard Webhooks specifies."""

    name: str
    """Pending deliveries and dead letters go by it, so they follow a change of URL."""
    url: str = field(repr=False)
    _: KW_ONLY
    secret_env: str
    """The variable that holds the secret, or several with spaces between. Only `jobs` reads it."""
    events: Sequence[EventKind] = ("result", "approval_requested")
    timeout: float = 15
    retry_delays: Sequence[float] = (5, 30, 300, 1800, 7200, 18000, 36000, 36000)
    """The seconds before each further attempt. After the last, a delivery goes to the dead letters."""

    def __post_init__(self) -> None:
        if not keys.is_name(self.name):
            raise ConfigError("a webhook's name, which comes before its URL, is 1 to 64 letters, digits, '_', '.', '-'")
        if problem := self._problem():
            raise ConfigError(f"webhook {self.name!r}: {problem}")

    def signing_keys(self) -> list[bytes]:
        secrets = os.environ.get(self.secret_env, "").split()
        try:
            signing_keys = [base64.b64decode(each.removeprefix("whsec_"), validate=True) for each in secrets]
        except (binascii.Error, ValueError):
            signing_keys = []
        if not signing_keys or not all(24 <= len(key) <= 64 for key in signing_keys):
            raise ConfigError(
                f"webhook {self.name!r}: {self.secret_env} must hold whsec_ and 24 to 64 bytes in base64; "
                "make a secret with: echo whsec_$(openssl rand -base64 32)"
            )
        return signing_keys

    def _problem(self) -> str:
        """It quotes neither the URL, which may hold a token, nor what may be a secret in the wrong place."""
        kinds = get_args(EventKind)
        if not _is_http(self.url):
            return "url must start with https:// or http://, and name a host"
        if not isinstance(self.secret_env, str) or not re.fullmatch(r"(?!whsec_)[A-Za-z_]\w*", self.secret_env):
            return "secret_env must be the name of an environment variable, not the secret"
        if not _is_list(self.events) or not self.events or not all(each in kinds for each in self.events):
            return f"events must be a list of some of {', '.join(kinds)}"
        if not _is_seconds(self.timeout, _LONGEST_TIMEOUT):
            return f"timeout must be above 0 and at most {_LONGEST_TIMEOUT} seconds"
        delays = self.retry_delays
        if (
            not _is_list(delays)
            or len(delays) > _MOST_RETRIES
            or not all(_is_seconds(d, _LONGEST_DELAY) for d in delays)
        ):
            return (
                f"retry_delays must be at most {_MOST_RETRIES} numbers of seconds, above 0 and up to {_LONGEST_DELAY}"
            )
        return ""


def _is_http(url: object) -> bool:
    try:
        parts = urlsplit(url if isinstance(url, str) else "")
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _is_seconds(value: object, most: float) -> bool:
    return isinstance(value, int | float) and 0 < value <= most
