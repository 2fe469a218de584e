from datetime import UTC, datetime

import anthropic
import pytest

from turnfleet.testing.api import Fault, RateLimits, Reply

from .builders import HAIKU, Clock, body, marked, post, user

HUNDRED_TOKENS = "x" * 400


@pytest.mark.parametrize(
    ("limits", "wait"),
    [
        (RateLimits(requests=2), 30),
        (RateLimits(requests=2, period=10), 5),
        (RateLimits(input_tokens=240), 15),
        (RateLimits(output_tokens=120), 41),
    ],
)
async def test_an_empty_bucket_says_when_to_come_back(serve, limits, wait):
    clock = Clock()
    api, client = await serve(lambda request: HUNDRED_TOKENS, rate_limits=limits, clock=clock)
    request = body(user(HUNDRED_TOKENS))
    await post(client, request)
    await post(client, request)
    for clock.now in (0, wait - 1):
        with pytest.raises(anthropic.RateLimitError) as caught:
            await post(client, request)
        assert caught.value.response.headers["retry-after"] == str(wait - clock.now)
    await post(client, request | {"model": HAIKU})
    clock.now = wait
    await post(client, request)
    assert (api.served, api.throttled, api.rejected) == (4, 2, [])


@pytest.mark.parametrize("stream", [False, True])
async def test_headers_report_each_bucket(serve, stream):
    _, client = await serve(rate_limits=RateLimits(10, 1000, 5000), clock=Clock())
    headers = (await post(client, body(user(HUNDRED_TOKENS), stream=stream))).headers
    reported = {
        name: [int(headers[f"anthropic-ratelimit-{name}-{field}"]) for field in ("limit", "remaining")]
        for name in ("requests", "input-tokens", "output-tokens", "tokens")
    }
    assert reported == {
        "requests": [10, 9],
        "input-tokens": [1000, 900],
        "output-tokens": [5000, 5000],
        "tokens": [1000, 900],
    }
    full_at = datetime.fromisoformat(headers["anthropic-ratelimit-requests-reset"])
    assert 0 < (full_at - datetime.now(UTC)).total_seconds() <= 7


async def test_input_is_charged_as_reported_without_cache_reads(serve):
    script = [Fault(), "written", "read", Reply("scripted", usage={"input_tokens": 50})]
    _, client = await serve(script, rate_limits=RateLimits(input_tokens=1000), clock=Clock())
    request = body(user(marked(HUNDRED_TOKENS * 6)))
    with pytest.raises(anthropic.APIStatusError) as fault:
        await post(client, request)
    responses = [fault.value.response] + [await post(client, request) for _ in range(3)]
    remaining = [response.headers["anthropic-ratelimit-input-tokens-remaining"] for response in responses]
    assert remaining == ["1000", "400", "400", "350"]


async def test_a_full_bucket_admits_a_request_larger_than_itself(serve):
    _, client = await serve(rate_limits=RateLimits(input_tokens=10))
    assert (await post(client, body(user(HUNDRED_TOKENS)))).status_code == 200


def test_limits_must_be_positive():
    with pytest.raises(ValueError, match="period"):
        RateLimits(period=0)
