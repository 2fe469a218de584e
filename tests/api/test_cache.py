import anthropic
import pytest

from turnfleet.testing.api import Fault, cache

from .builders import HAIKU, Clock, assistant, body, call, create, image, marked, result, tool, user

OPUS = "claude-opus-5-5"
AUTOMATIC = {"type": "ephemeral"}


def words(tokens, letter="x"):
    return letter * 4 * tokens


async def billed(client, request):
    """Tokens read, written and uncached."""
    usage = (await create(client, request))["usage"]
    return usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"], usage["input_tokens"]


@pytest.mark.parametrize(
    ("request_body", "first", "second"),
    [
        (body(user(words(600))), (0, 0, 600), (0, 0, 600)),
        (body(user(marked(words(511)))), (0, 0, 511), (0, 0, 511)),
        (body(user(marked(words(512)), words(10))), (0, 512, 10), (512, 0, 10)),
        (body(user(words(512), words(10)), cache_control=AUTOMATIC), (0, 522, 0), (522, 0, 0)),
    ],
    ids=["unmarked", "too short", "breakpoint", "automatic"],
)
async def test_what_is_cached(serve, request_body, first, second):
    _, client = await serve()
    assert [await billed(client, request_body), await billed(client, request_body)] == [first, second]


async def test_entries_are_written_only_at_breakpoints(serve):
    _, client = await serve()
    await billed(client, body(user(words(600), marked("a"))))
    assert await billed(client, body(user(words(600), marked("b")))) == (0, 601, 0)


@pytest.mark.parametrize(
    ("later", "read"),
    [
        ([user(*"x" * 19)], 600),
        ([user(*"x" * 20)], 0),
        ([assistant(*(call(f"c{n}") for n in range(30))), user(*(result(f"c{n}") for n in range(30)))], 600),
    ],
    ids=["in reach", "out of reach", "a run is one position"],
)
async def test_a_breakpoint_looks_back_twenty_positions(serve, later, read):
    _, client = await serve()
    await billed(client, body(user(words(600)), cache_control=AUTOMATIC))
    assert (await billed(client, body(user(words(600)), *later, cache_control=AUTOMATIC)))[0] == read


@pytest.mark.parametrize(("ttl", "seconds"), [("5m", 300), ("1h", 3600)])
async def test_a_hit_renews_an_entry_and_silence_ends_it(serve, ttl, seconds):
    clock = Clock()
    _, client = await serve(clock=clock)
    reads = []
    for silence in (0, seconds - 1, seconds - 1, seconds):
        clock.now += silence
        reads.append((await billed(client, body(user(marked(words(600), ttl)))))[0])
    assert reads == [0, 600, 600, 0]


async def test_writes_are_split_by_ttl(serve):
    _, client = await serve()
    reply = await create(client, body(user(marked(words(100))), system=[marked(words(600), "1h")]))
    assert reply["usage"]["cache_creation"] == {"ephemeral_1h_input_tokens": 600, "ephemeral_5m_input_tokens": 100}


@pytest.mark.parametrize(
    ("change", "sections_kept"),
    [
        ({"max_tokens": 7, "output_config": {"effort": "medium"}, "tool_choice": {"type": "auto"}}, 3),
        ({"messages": [user(marked(words(1000, "y")))]}, 2),
        ({"messages": [user(marked(words(1000)), image())]}, 2),
        ({"tool_choice": {"type": "none"}}, 2),
        ({"thinking": {"type": "adaptive", "display": "omitted"}}, 2),
        ({"output_config": {"effort": "low"}}, 2),
        ({"system": [marked(words(1000, "y"))]}, 1),
        ({"speed": "fast"}, 1),
        ({"tools": [tool()]}, 0),
        ({"model": HAIKU}, 0),
    ],
)
async def test_a_change_voids_what_follows_it(serve, change, sections_kept):
    _, client = await serve()
    tools = [tool(description=words(1000), cache_control=AUTOMATIC)]
    request = body(user(marked(words(1000))), system=[marked(words(1000))], tools=tools, model=OPUS)
    await billed(client, request)
    assert (await billed(client, request | change))[0] // 1000 == sections_kept


async def test_a_failed_request_writes_and_costs_nothing(serve):
    api, client = await serve([Fault(), "ok"])
    request = body(user(marked(words(600))))
    with pytest.raises(anthropic.APIStatusError):
        await billed(client, request)
    assert api.requests[0].usage["cache_creation_input_tokens"] == 0
    assert await billed(client, request) == (0, 600, 0)


async def test_a_full_cache_forgets_the_least_recently_used(serve, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 2)
    _, client = await serve()
    reads = [(await billed(client, body(user(marked(words(600, letter))))))[0] for letter in "abacab"]
    assert reads == [0, 0, 600, 0, 600, 0]
