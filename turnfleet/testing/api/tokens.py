"""A deterministic stand-in for the tokenizer."""

from .params import as_blocks
from .wire import Json, encode

BYTES_PER_TOKEN = 4
IMAGE_TOKENS = 1600
RESULT_OVERHEAD_TOKENS = 8


def tokens_in_bytes(size: int) -> int:
    return -(-size // BYTES_PER_TOKEN)


def utf8_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def block_tokens(block: Json) -> int:
    match block.get("type"):
        case "text":
            return tokens_in_bytes(utf8_size(block["text"]))
        case "tool_result":
            return RESULT_OVERHEAD_TOKENS + sum(map(block_tokens, as_blocks(block.get("content"))))
        case "thinking":
            return tokens_in_bytes(utf8_size(block["thinking"]))
        case "image":
            return IMAGE_TOKENS
    return tokens_in_bytes(len(encode(block)))
