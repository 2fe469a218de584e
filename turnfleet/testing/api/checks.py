"""All the rules together, as pure functions."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

import msgspec

from .errors import Rejected
from .models import ModelSpec, find_model
from .params import Params, parse_params
from .prompt import Block, Prompt
from .rules.breakpoints import find_breakpoints
from .rules.content import check_content
from .rules.options import check_options
from .rules.order import check_order
from .rules.tools import check_tools
from .signatures import Binding
from .wire import Json

MAX_BODY_BYTES = 128 * 1024 * 1024


@dataclass(frozen=True)
class Checked:
    """What the rules learnt about a request."""

    params: Params
    spec: ModelSpec
    betas: set[str]
    prompt: Prompt
    binding: Binding
    breakpoints: dict[str, str]
    blocks: list[Block]
    """What the model sees: the prompt without its dropped thinking."""
    tokens: int


def check_request(
    body: Json, headers: Mapping[str, str] | None = None, *, models: Mapping[str, ModelSpec] | None = None
) -> None:
    """Raise `Rejected` if the API would refuse this body. Of the headers, only `anthropic-beta` is read."""
    try:
        size = len(msgspec.json.encode(body))
    except (UnicodeEncodeError, TypeError) as error:
        raise not_json(error) from None
    check_body_size(size, MAX_BODY_BYTES)
    check_can_answer(check_prompt(body, headers or {}, models or {}))


def sign(body: Json, preceding_blocks: Iterable[Json], thinking_text: str) -> str:
    """The signature of a thinking block that follows `preceding_blocks` in the reply to `body`."""
    params = parse_params(body)
    return Binding(params.model, Prompt(params), drop_mismatched=True).sign(list(preceding_blocks), thinking_text)


def check_prompt(
    body: object, headers: Mapping[str, str], models: Mapping[str, ModelSpec], paused_at: Container[bytes] = ()
) -> Checked:
    """The rules that hold for counting tokens as well as for creating a message."""
    params = parse_params(body)
    spec = find_model(params.model, models)
    betas = _betas(headers)
    check_options(params, spec, betas)
    check_tools(params)
    check_content(params)
    prompt = Prompt(params)
    check_order(params, prompt, paused_at)
    breakpoints = find_breakpoints(prompt, params.cache_control)
    binding = Binding(params.model, prompt, drop_mismatched=params.drops_mismatched_thinking)
    blocks = [block for block in prompt.blocks if block.path not in binding.dropped]
    return Checked(params, spec, betas, prompt, binding, breakpoints, blocks, sum(block.tokens for block in blocks))


def check_can_answer(checked: Checked) -> None:
    if checked.params.max_tokens is None:
        raise Rejected("max_tokens: Field required")
    if checked.tokens > checked.spec.window:
        raise Rejected(f"prompt is too long: {checked.tokens} tokens > {checked.spec.window} maximum")


def check_body_size(size: int, limit: int) -> None:
    if size > limit:
        raise Rejected("Request exceeds the maximum allowed number of bytes.", status=413)


def not_json(error: Exception) -> Rejected:
    return Rejected(f"The request body is not valid JSON: {error}")


def _betas(headers: Mapping[str, str]) -> set[str]:
    values = (value for name, value in headers.items() if name.lower() == "anthropic-beta")
    return {beta.strip() for value in values for beta in value.split(",")}
