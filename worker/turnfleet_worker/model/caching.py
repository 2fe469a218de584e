"""Where the prompt cache's breakpoints go. They are spliced into the encoded blocks, and are not part of the prefix."""

from functools import lru_cache

from turnfleet_broker.transcript import text_block

_MARKS = {
    "5m": b',"cache_control":{"type":"ephemeral"}',
    "1h": b',"cache_control":{"type":"ephemeral","ttl":"1h"}',
    None: b"",
}
_USER = b'{"role":"user"'


@lru_cache(maxsize=64)
def marked_prefix(system: str, tools: bytes, ttl: str | None) -> bytes:
    """One at the end of what all the agent's conversations share."""
    fields = b"" if tools == b"[]" else b',"tools":%b' % tools
    if system.strip():
        fields += b',"system":[%b]' % text_block(system)
    return fields and fields[:-2] + _MARKS[ttl] + b"}]"


def marked_messages(messages: list[bytes], ttl: str | None) -> list[bytes]:
    """One at the end, and one where the last request ended: a reply with many blocks would put that out of reach."""
    marks, after_reply = 0, True
    for index in range(len(messages) - 1, -1, -1) if ttl else ():
        is_user = messages[index].startswith(_USER)
        if is_user and after_reply:
            messages[index] = b"%b%b}]}" % (messages[index][:-3], _MARKS[ttl])
            if (marks := marks + 1) == 2:
                break
        after_reply = not is_user
    return messages
