"""The ACL rules that the docs recommend, read from the docs so that they stay true."""

import re
from pathlib import Path

DOCS = (Path(__file__).parents[2] / "docs/redis.md").read_text()

RULES = re.search(r"ACL SETUSER \S+ on >\S+(.*?)```", DOCS, re.S)[1].replace("\\", "")
SENTINEL_RULES = re.search(r"A sentinels' user needs `(.*?)`", DOCS)[1]


def add_user(servers, rules):
    """The user is `shop`, with the password `secret`."""
    for server in servers:
        server.client.execute_command("ACL", "SETUSER", "shop", "on", ">secret", *rules.split())
