import json

import aiohttp
import anthropic
import pytest

from turnfleet.testing.api import Fault, ModelSpec, Pause, Reply, ScriptedAPI, ToolResult

from .builders import MODEL, assistant, body, call, create, image, post, result, text, tool, user


async def said(client):
    return (await create(client, body()))["content"][0]["text"]


async def test_a_sequence_is_used_in_order_by_accepted_requests(serve):
    api, client = await serve(["one", Reply("two")])
    assert await said(client) == "one"
    with pytest.raises(anthropic.BadRequestError):
        await post(client, body(temperature=0))
    assert await said(client) == "two"
    api.script = ["anew"]
    assert await said(client) == "anew"


async def test_a_function_may_be_async(serve):
    async def echo(request):
        return request.prompt.upper()

    api, client = await serve(echo, keep_requests=False)
    assert await said(client) == "HI"
    assert (api.requests, api.served) == ([], 1)


@pytest.mark.parametrize(
    ("script", "reason"),
    [([], "ran out"), (lambda request: 1 / 0, "ZeroDivisionError"), (lambda request: None, "answered None")],
)
async def test_a_broken_script_is_a_noted_400(serve, script, reason):
    api, client = await serve(script)
    with pytest.raises(anthropic.BadRequestError, match=reason):
        await said(client)
    assert [reason in message for message in api.rejected] == [True]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: ScriptedAPI("hello"), "not a single answer"),
        (lambda: Reply(["hello"]), "cannot be a part"),
        (lambda: Reply(chunk=0), "chunk"),
        (lambda: Pause(1, ping_every=0), "ping_every"),
    ],
)
def test_mistakes_in_a_script_show_where_it_is_written(make, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        make()


@pytest.mark.parametrize(
    ("fault", "type"),
    [
        (Fault(), "overloaded_error"),
        (Fault(402), "billing_error"),
        (Fault(503), "api_error"),
        (Fault(400, "novel_error"), "novel_error"),
        (Fault(429, message="Cap", error_code="spent", headers={"x-should-retry": "false"}), "rate_limit_error"),
    ],
)
async def test_a_fault_is_a_real_http_error(serve, fault, type):
    api, client = await serve([fault])
    with pytest.raises(anthropic.APIStatusError, match=fault.message) as caught:
        await client.messages.create(**body(stream=True))
    error = caught.value
    assert (error.status_code, error.type, error.error_code) == (fault.status, type, fault.error_code)
    assert error.request_id == error.body["request_id"]
    assert (fault.headers or {}).items() <= dict(error.response.headers).items()
    assert (api.rejected, api.served, api.throttled) == ([], 1, 0)


@pytest.mark.parametrize(
    ("expected", "headers", "status"),
    [
        (None, {}, 401),
        (None, {"x-api-key": ""}, 401),
        (None, {"x-api-key": "any"}, 200),
        ("right", {"x-api-key": "right"}, 200),
        ("right", {"authorization": "Bearer right"}, 200),
        ("right", {"authorization": "Bearer wrong"}, 401),
    ],
)
async def test_keys(expected, headers, status):
    async with ScriptedAPI(["ok"], api_key="replaced") as api, aiohttp.ClientSession(api.url) as http:
        api.api_key = expected
        async with http.post("/v1/messages", json=body(), headers=headers) as response:
            assert response.status == status


async def test_a_request_reads_like_the_conversation(serve):
    api, client = await serve()
    request = body(
        {"role": "user", "content": "first"},
        assistant("ok"),
        user("reminder", "second"),
        assistant(call("a")),
        user(result("a"), "not a prompt"),
        assistant(call("b"), call("c", name="pay")),
        user(result("b", content=[text("x"), image(), text("y")])),
        user(result("c", content="no", is_error=True)),
        tools=[tool(), tool("pay")],
    )
    await client.messages.create(**request, extra_headers={"Turnfleet-Purpose": "step"})
    (seen,) = api.requests
    assert seen.body == json.loads(seen.raw) == request
    assert (seen.model, seen.tools, seen.purpose) == (MODEL, ["look", "pay"], "step")
    assert (seen.first_prompt, seen.prompt, seen.step) == ("first", "second", 2)
    assert seen.results == [
        ToolResult("b", "look", "x\ny", False, [text("x"), image(), text("y")]),
        ToolResult("c", "pay", "no", True, "no"),
    ]


@pytest.mark.parametrize(("block", "tokens"), [("abcde", 2), ("汉字" * 10, 15), (image(800, 600), 1600)])
async def test_tokens_are_counted_even_beyond_the_window(serve, block, tokens):
    api, client = await serve(models={MODEL: ModelSpec(window=1)})
    assert (await client.messages.count_tokens(model=MODEL, messages=[user(block)])).input_tokens == tokens
    assert api.served == 0


async def test_models_are_described(serve):
    _, client = await serve(models={"mine": ModelSpec(window=9000, max_tokens=500)})
    model = await client.models.retrieve("mine")
    assert (model.id, model.max_input_tokens, model.max_tokens) == ("mine", 9000, 500)
    with pytest.raises(anthropic.NotFoundError):
        await client.models.retrieve("yours")


async def test_an_unknown_path_is_a_404_in_the_usual_form(serve):
    _, client = await serve()
    with pytest.raises(anthropic.NotFoundError) as caught:
        await client.get("/v1/nothing", cast_to=object)
    assert caught.value.type == "not_found_error"
