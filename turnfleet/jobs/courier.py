"""One attempt at one delivery, and what is to follow it."""

import logging
import random
from collections.abc import Sequence
from http import HTTPStatus
from typing import NamedTuple

import aiohttp

from turnfleet.jobs import message, metrics
from turnfleet.jobs.webhook import Webhook
from turnfleet_broker.relay.deliveries import Deliveries

log = logging.getLogger("turnfleet")

_LONGEST_RETRY_AFTER = 3600


class _Failure(NamedTuple):
    cause: str
    retry_after: float = 0
    final: bool = False


def open_session() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0)  # arq sets the limit, for each webhook
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False)


class Courier:
    def __init__(self, webhook: Webhook, session: aiohttp.ClientSession, partitions: Sequence[Deliveries]) -> None:
        self.webhook, self._session, self._partitions = webhook, session, partitions
        self._signing_keys = webhook.signing_keys()
        self._duration = metrics.DURATION.labels(webhook.name)
        self._delivered, self._retried, self._given_up = (
            metrics.ATTEMPTS.labels(webhook.name, outcome) for outcome in ("delivered", "retried", "given_up")
        )

    async def attempt(self, partition: int, id: str, number: int) -> float | None:
        """Returns the seconds until the next attempt, if there is to be one. They are numbered from 1."""
        deliveries, delays = self._partitions[partition], self.webhook.retry_delays
        if not (logged := await deliveries.read(id)):
            return None
        if body := message.payload(logged):
            failure = await self._post(body, message.headers(logged, body, self._signing_keys))
        else:
            failure = _Failure("its stored record is corrupt", final=True)
        if not failure:
            await deliveries.close(id)
            self._delivered.inc()
            return None
        facts = {"webhook": self.webhook.name, "conversation": logged.key, "attempt": number, "cause": failure.cause}
        if failure.final or number > len(delays):
            await deliveries.close(
                id, given_up_because=f"webhook {self.webhook.name}, attempt {number}: {failure.cause}"
            )
            log.warning("a webhook was given up", extra=facts)
            self._given_up.inc()
            return None
        log.info("a webhook failed; trying again", extra=facts)
        self._retried.inc()
        return max(delays[number - 1], failure.retry_after) * random.uniform(1, 1.2)

    async def _post(self, body: bytes, headers: dict[str, str]) -> _Failure | None:
        timeout = aiohttp.ClientTimeout(self.webhook.timeout)
        try:
            with self._duration.time():
                async with self._session.post(
                    self.webhook.url, data=body, headers=headers, timeout=timeout, allow_redirects=False
                ) as response:
                    return _judge(response)  # by its head alone: the body is never read
        except TimeoutError:
            return _Failure(f"no answer within {self.webhook.timeout:g} s")
        except (aiohttp.ClientError, OSError, ValueError) as error:  # its message may quote the URL
            return _Failure(f"the request failed ({type(error).__name__})")


def _judge(response: aiohttp.ClientResponse) -> _Failure | None:
    if 200 <= response.status < 300:
        return None
    wanted = response.headers.get("retry-after", "")
    retry_after = min(float(wanted), _LONGEST_RETRY_AFTER) if wanted.isascii() and wanted.isdigit() else 0
    return _Failure(f"the endpoint answered {response.status}", retry_after, final=response.status == HTTPStatus.GONE)
