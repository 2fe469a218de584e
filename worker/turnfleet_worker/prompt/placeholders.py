r"""`$ARGUMENTS` and `$1` to `$9` in a Markdown command. `$10` and `$5.99` are prices, and so is `\$5`."""

import re
from itertools import islice

_PLACEHOLDER = re.compile(r"(?P<escape>\\)?\$(?P<name>ARGUMENTS\b|[1-9](?![.,]?\d))")
# Not shlex, which would eat the backslashes of a path and fail on "don't".
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")


def has_placeholder(template: str) -> bool:
    return any(not match["escape"] for match in _PLACEHOLDER.finditer(template))


def substitute(template: str, arguments: str) -> str:
    """In one pass, so that a `$1` among the arguments stays as typed. Quotes make one word of several."""
    words = ("".join(match.groups("")) for match in islice(_WORD.finditer(arguments), 9))
    values = {"ARGUMENTS": arguments} | {str(position): word for position, word in enumerate(words, 1)}
    return _PLACEHOLDER.sub(lambda match: match[0][1:] if match["escape"] else values.get(match["name"], ""), template)
