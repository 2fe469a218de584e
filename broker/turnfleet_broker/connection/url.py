"""Redis URLs: redis-py's own, with several hosts allowed, and `redis+sentinel://hosts/NAME[/DB]`."""

import re
from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio.connection import Connection, parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from turnfleet_broker.errors import ConfigError

Address = tuple[str, int]

# Deadlines and retries are ours: redis-py's timeout can swallow a cancellation, and it retries blindly.
_ALWAYS = {"protocol": 2, "socket_timeout": None, "socket_connect_timeout": 5, "decode_responses": False}


class RedisUrl:
    def __init__(self, url: str) -> None:
        try:
            self._parse(url)
            self.connection(self.seeds[0])
        except (ValueError, TypeError, RedisError):
            # The parser's own message may quote the password.
            raise ConfigError(
                "the Redis URL is not valid: expected redis://[user:password@]host[:port][/db], rediss://..., "
                "unix://path or redis+sentinel://host:port,.../name, with special characters percent-encoded"
            ) from None

    def _parse(self, url: str) -> None:
        scheme, _, rest = url.strip().partition("://")
        scheme, sentinel, _ = scheme.lower().partition("+sentinel")
        parts = urlsplit(f"//{rest}".replace("[", "%5B").replace("]", "%5D"))
        if "@" in parts.path + parts.query + parts.fragment and scheme != "unix":
            raise ValueError  # an unencoded password, part of which would pass for the host
        credentials, at, hosts = parts.netloc.rpartition("@")
        path, self.service = parts.path, ""
        if sentinel:
            name, _, path = path.strip("/").partition("/")
            self.service, path = unquote(name), f"/{path}"
            if not name:
                raise ValueError
        if scheme != "unix" and not re.fullmatch(r"/?\d*/?", path):
            raise ValueError  # redis-py would take it for database 0
        each = [
            dict(parse_url(f"{scheme}://{credentials}{at}{unquote(host)}{path}?{parts.query}"))
            for host in hosts.split(",")
        ]
        self._options: dict[str, Any] = each[0]
        if scheme == "rediss" and "ssl_cert_reqs" not in self._options:
            self._options.setdefault("ssl_check_hostname", True)  # the default only from redis-py 6
        self._sentinel_login = {name: self._options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
        self.db = int(str(self._options.get("db", 0)))
        port = 26379 if sentinel else 6379
        self.seeds: list[Address] = [
            (str(options.get("host") or options.get("path") or "localhost"), int(str(options.get("port", port))))
            for options in each
        ]

    def __str__(self) -> str:
        return self._options.get("path") or ",".join(f"{host}:{port}" for host, port in self.seeds)

    def connection(self, address: Address) -> Connection:
        options: dict[str, Any] = self._options | _ALWAYS | {"retry": Retry(NoBackoff(), 0)}
        if "path" not in options:
            options["host"], options["port"] = address
        if self.service and address in self.seeds:
            options |= self._sentinel_login | {"db": 0}
        connection: Connection = options.pop("connection_class", Connection)(**options)
        return connection
