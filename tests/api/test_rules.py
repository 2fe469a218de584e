import anthropic
import pytest

from turnfleet.testing.api import ModelSpec, Rejected, Reply, check_request

from .builders import (
    HAIKU,
    MODEL,
    assistant,
    body,
    call,
    create,
    image,
    marked,
    post,
    raw_image,
    result,
    system,
    text,
    tool,
    user,
)

HI = user("hi")
ASKED = (HI, assistant(call()))
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
DOCUMENT = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "x"}}
WAIT = {"type": "wait_20261101", "name": "wait"}
EPHEMERAL = {"type": "ephemeral"}
FORMATS = ["png", "gif", "jpeg", "webp lossy", "webp lossless", "webp extended"]
CLOSED = {"type": "object", "additionalProperties": False}

REFUSED = {
    "temperature": (body(temperature=1), "`temperature` is not supported"),
    "top_p": (body(top_p=0), "`top_p` is not supported"),
    "top_k": (body(top_k=None), "`top_k` is not supported"),
    "forced tool": (body(tools=[tool()], tool_choice={"type": "any"}), 'type "tool" and "any" are not supported'),
    "unknown forced tool": (body(model=HAIKU, tool_choice={"type": "tool", "name": "x"}), "not found"),
    "manual thinking": (body(model=HAIKU, thinking={"type": "enabled"}), '"thinking.type.enabled" is not'),
    "no thinking": (body(thinking={"type": "disabled"}), '"thinking.type.disabled" is not'),
    "no thinking at max effort": (
        body(model=HAIKU, thinking={"type": "disabled"}, output_config={"effort": "max"}),
        '"thinking.type.disabled" is not',
    ),
    "unknown effort": (body(output_config={"effort": "some"}), "output_config.effort"),
    "small task budget": (body(output_config={"task_budget": {"type": "tokens", "total": 5}}), ">= 20000"),
    "fast on sonnet": (body(speed="fast"), '"fast" is not supported'),
    "max_tokens too high": (body(max_tokens=128_001), "max_tokens: 128001 > 128000"),
    "max_tokens missing": ({"model": MODEL, "messages": [HI]}, "max_tokens: Field required"),
    "prompt too long": (body(user("x" * 4_000_001)), "prompt is too long: 1000001 tokens > 1000000 maximum"),
    "high surrogate": (body(user("\ud83d")), "not valid JSON"),
    "low surrogate": (body(metadata={"user_id": "\ude00"}), "not valid JSON"),
    "tool name": (body(tools=[tool("a.b")]), "tools.0.name: String should match"),
    "tool name with newline": (body(tools=[tool("a\n")]), "tools.0.name: String should match"),
    "long tool name": (body(tools=[tool("a" * 129)]), "tools.0.name: String should match"),
    "duplicate tools": (body(tools=[tool(), tool()]), "must be unique"),
    "schema of no object": (body(tools=[tool(input_schema={"type": "array"})]), "should be 'object'"),
    "open strict schema": (body(tools=[tool(strict=True)]), "additionalProperties"),
    "open nested output schema": (
        body(
            output_config={
                "format": {"type": "json_schema", "schema": CLOSED | {"properties": {"a": {"type": "object"}}}}
            }
        ),
        "additionalProperties",
    ),
    "no messages": (body(messages=[]), "at least one message"),
    "too many messages": (body(*[{"role": "user", "content": "x"}] * 100_001), "at most 100000"),
    "unknown role": (body({"role": "tool", "content": "x"}), "messages[0].role"),
    "empty message": (body(HI, assistant(), HI), "messages.1: all messages must have non-empty content"),
    "empty string": (body({"role": "user", "content": ""}), "non-empty content"),
    "empty text": (body(user("")), "messages: text content blocks must be non-empty"),
    "empty system text": (body(system=[text("")]), "system: text content blocks must be non-empty"),
    "empty text in a result": (body(*ASKED, user(result(content=[text("")]))), "must be non-empty"),
    "blank text": (body(user(" \n")), "non-whitespace"),
    "block without type": (body(user({"text": "x"})), "messages.0.content.0.type"),
    "input of no object": (body(HI, assistant(call(input="{")), user(result())), "tool_use.input"),
    "call id": (body(HI, assistant(call("a:b")), user(result("a:b"))), "tool_use.id"),
    "document from the assistant": (body(HI, assistant(DOCUMENT), HI), "`document` blocks can only be in `user`"),
    "empty error": (body(*ASKED, user(result(is_error=True))), "content cannot be empty if `is_error` is true"),
    "image in an error": (body(*ASKED, user(result(is_error=True, content=[image()]))), "must be type `text`"),
    "result of no blocks": (body(*ASKED, user(result(content={"a": 1}))), "a string or a list"),
    "prefill": (body(HI, assistant("Well")), "does not support assistant message prefill"),
    "unanswered": (body(*ASKED, HI), "messages.1: `tool_use` ids were found without `tool_result` blocks"),
    "unanswered at the end": (body(HI, assistant(SEARCH, call())), "immediately after: a."),
    "half answered": (body(HI, assistant(call(), call("b")), user(result())), "immediately after: b."),
    "result not first": (body(*ASKED, user("see", result())), "immediately after: a."),
    "orphan": (body(user(result())), "messages.0.content.0: unexpected `tool_use_id` found in `tool_result` blocks: a"),
    "late result": (body(*ASKED, user(result()), assistant("ok"), user(result())), "unexpected `tool_use_id`"),
    "duplicate call": (body(*ASKED, user(result()), assistant(call()), user(result())), "ids must be unique"),
    "duplicate result": (body(*ASKED, user(result(), result())), "a single result"),
    "text while the server works": (body(HI, assistant(SEARCH, call()), user(result(), "and")), "only `tool_result`"),
    "running without wait": (body(*ASKED, user(result(status="running"))), "wait_20261101"),
    "status with is_error": (body(*ASKED, user(result(status="running", is_error=False))), "sent together"),
    "system first": (body(system("x"), assistant("ok"), HI), "must follow a `user` message"),
    "system before user": (body(HI, system("x"), HI), "cannot directly follow"),
    "image type": (body(user(raw_image("AAAA", "image/bmp"))), "media_type"),
    "image not base64": (body(user(raw_image("?"))), "invalid base64"),
    "image of another type": (body(user(raw_image(image()["source"]["data"], "image/gif"))), "Could not process"),
    "image cut short": (body(user(raw_image("/9g=", "image/jpeg"))), "Could not process"),
    "image bytes": (body(user(raw_image("A" * (10 * 2**20 + 4)))), "exceeds 10 MB"),
    "image count": (body(user(*[image()] * 601)), "too many images"),
    "image among many": (body(user(*[image()] * 20), ASKED[1], user(result(content=[image(2001)]))), "2000 pixels"),
    **{f"wide {name}": (body(user(image(8001, 1, name))), "8000 pixels") for name in FORMATS},
    **{f"tall {name}": (body(user(image(1, 8001, name))), "8000 pixels") for name in FORMATS},
    "five breakpoints": (body(user(*map(marked, "abcde"))), "Found 5"),
    "four and automatic": (body(user(*map(marked, "abcd"), "e"), cache_control=EPHEMERAL), "Found 5"),
    "breakpoint in a result": (
        body(user(*map(marked, "abcd")), ASKED[1], user(result(content=[marked("e")]))),
        "Found 5",
    ),
    "1h after 5m": (body(user(marked("b", "1h")), system=[marked("a")]), "must not come after"),
    "automatic with another ttl": (body(user(marked("a", "1h")), cache_control=EPHEMERAL), "another ttl"),
    "unknown ttl": (body(user(marked("a", "2h"))), "'5m' or '1h'"),
    "breakpoint on thinking": (
        body(HI, assistant({"type": "redacted_thinking", "data": "x", "cache_control": EPHEMERAL}), HI),
        "cache_control: Extra inputs",
    ),
}

ACCEPTED = {
    "string content": body({"role": "user", "content": "hi 😀"}, system="Be brief."),
    "same-role neighbours": body(HI, HI, ASKED[1], assistant(call("b")), user(result("b")), user(result(), "and")),
    "result without content": body(*ASKED, user(result())),
    "cache warming": body(max_tokens=0),
    "unknown field and block": body(HI, assistant({"type": "hologram"}), HI, novelty=1),
    "haiku's freedoms": body(model=HAIKU, tools=[tool()], tool_choice={"type": "any"}, thinking={"type": "disabled"}),
    "fast on opus": body(model="claude-opus-5-5", speed="fast"),
    "strict tool": body(tools=[tool(strict=True, input_schema=CLOSED)]),
    "server tool": body(HI, assistant(SEARCH, FOUND), HI, tools=[{"type": "web_search_20260318", "name": "search"}]),
    "results while the server works": body(HI, assistant(SEARCH, call()), user(result())),
    "paused server tool": body(HI, assistant("Searching", SEARCH)),
    "system last": body(*ASKED, user(result()), system("Hurry.")),
    "slow tool": body(*ASKED, user(result(status="running")), assistant("ok"), user(result()), tools=[tool(), WAIT]),
    "largest images": body(user(*(image(8000, 8000, name) for name in FORMATS))),
    "most images": body(user(*[image(2000, 2000)] * 600)),
    "four breakpoints": body(user(marked("a", "1h"), marked("b"), marked("c"), "d"), cache_control=EPHEMERAL),
    "full window": body(user("x" * 4_000_000)),
}

NEEDS_BETA = {
    "thinking-binding-controls-2026-08-01": body(thinking={"type": "adaptive", "block_binding": {}}),
    "task-budgets-2026-03-13": body(output_config={"task_budget": {"type": "tokens", "total": 20_000}}),
    "context-management-2025-06-27": body(context_management={"edits": [{"type": "clear_thinking_20251015"}]}),
    "compact-2026-01-12": body(context_management={"edits": [{"type": "compact_20260112"}]}),
    "compact-2026-09-04": body(compaction={"type": "summarize"}),
    "inline-tools-2026-09-15": body(HI, system({"type": "tool_removal", "tool": {}})),
    "advisor-tool-2026-03-01": body(tools=[{"type": "advisor_20260301", "name": "advisor", "model": MODEL}]),
    "message-threads-2026-08-12": body(thread={"type": "create"}),
    "server-side-fallback-2026-07-01": body(fallbacks="default"),
}

REFUSED_EVEN_WITH_BETAS = {
    "only adaptive": body(model=HAIKU, thinking={"type": "disabled", "block_binding": {}}),
    "at least 50000": body(context_management={"edits": [{"type": "compact_20260112", "trigger": {"value": 9}}]}),
    "cannot be used with": body(compaction={"type": "summarize"}, stop_sequences=["x"]),
    "tools.0.model": body(tools=[{"type": "advisor_20260301", "name": "advisor"}]),
    "`fallbacks` is not supported": body(model=HAIKU, fallbacks="default"),
    "length <= 3": body(fallbacks=[{"model": MODEL}] * 4),
}


@pytest.mark.parametrize("case", REFUSED)
async def test_refuses(serve, case):
    request, reason = REFUSED[case]
    api, client = await serve()
    with pytest.raises(anthropic.BadRequestError) as over_http:
        await post(client, request)
    with pytest.raises(Rejected) as pure:
        check_request(request)
    assert over_http.value.type == "invalid_request_error"
    assert api.rejected == [over_http.value.body["error"]["message"]]
    assert reason in api.rejected[0]
    assert reason in pure.value.message
    assert (api.requests, api.served) == ([], 0)


@pytest.mark.parametrize("case", ACCEPTED)
async def test_accepts(serve, case):
    _, client = await serve()
    check_request(ACCEPTED[case])
    assert (await create(client, ACCEPTED[case]))["content"] == [text("ok")]


@pytest.mark.parametrize("beta", NEEDS_BETA)
async def test_an_option_needs_its_beta(serve, beta):
    _, client = await serve()
    with pytest.raises(anthropic.BadRequestError, match=beta):
        await post(client, NEEDS_BETA[beta], beta="other")
    assert (await post(client, NEEDS_BETA[beta], beta=f"other, {beta}")).status_code == 200


@pytest.mark.parametrize("reason", REFUSED_EVEN_WITH_BETAS)
def test_beta_options_have_rules_too(reason):
    with pytest.raises(Rejected, match=reason):
        check_request(REFUSED_EVEN_WITH_BETAS[reason], {"Anthropic-Beta": ",".join(NEEDS_BETA)})


@pytest.mark.parametrize("raw", [b"", b"{", b"[]", b'{"model": "\xff"}', b'{"max_tokens": NaN}'])
async def test_refuses_what_is_no_json_object(serve, raw):
    api, client = await serve()
    with pytest.raises(anthropic.BadRequestError):
        await post(client, raw)
    assert len(api.rejected) == 1


async def test_refuses_a_large_body(serve):
    _, client = await serve(max_body_bytes=1000)
    with pytest.raises(anthropic.APIStatusError) as caught:
        await post(client, body(user("x" * 1000)))
    assert (caught.value.status_code, caught.value.type) == (413, "request_too_large")


async def test_only_a_paused_reply_may_be_resent_last(serve):
    _, client = await serve([Reply("So far", stop_reason="pause_turn"), "Done"])
    paused = await create(client, body())
    with pytest.raises(anthropic.BadRequestError, match="prefill"):
        await post(client, body(HI, assistant("So good")))
    assert (await create(client, body(HI, assistant(*paused["content"]))))["content"] == [text("Done")]


async def test_models_can_be_added_and_overridden(serve):
    _, client = await serve(models={"mine": ModelSpec(max_tokens=10), MODEL: ModelSpec(window=5)})
    with pytest.raises(anthropic.NotFoundError, match="model: yours"):
        await post(client, body(model="yours"))
    with pytest.raises(anthropic.BadRequestError, match="100 > 10"):
        await post(client, body(model="mine"))
    with pytest.raises(anthropic.BadRequestError, match="6 tokens > 5 maximum"):
        await post(client, body(user("x" * 24)))
