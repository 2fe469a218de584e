"""Text whose tokens are not those of English prose."""

import base64
import itertools
from random import Random

import pytest

from tests.context.talk import reply, stages
from tests.support.fleet import MODEL
from turnfleet.testing import Call

TEXTS = {
    "chinese": "敏捷的棕色狐狸跳过了那只懒狗。",
    "code": 'if (a[i] != "\\n") {\n\t\treturn f(x->y, &z);\n}\n',
    "base64": base64.b64encode(Random(0).randbytes(48)).decode(),
}
WINDOW = 20_000


def text(kind, tokens):
    return TEXTS[kind] * (tokens * 4 // len(TEXTS[kind].encode()))


@pytest.mark.parametrize("kinds", [["chinese"], ["code"], ["base64"], list(TEXTS)], ids="+".join)
async def test_no_request_is_too_long(start, kinds):
    talk = await start(windows={MODEL: WINDOW}, context_window=WINDOW)
    for kind in itertools.islice(itertools.cycle(kinds), 8):
        looking = reply(Call("read", {"key": kind, "tokens": 5_000, "unit": TEXTS[kind]}))
        assert (await talk.say(text(kind, 2_000), looking, reply(text(kind, 1_500)))).status == "completed"

    assert stages(talk.events)
    assert talk.fleet.api.rejected == []


@pytest.mark.parametrize("kind", TEXTS)
async def test_an_input_that_just_fits_is_not_failed_on_an_estimate(start, kind):
    talk = await start(windows={MODEL: WINDOW}, context_window=WINDOW)
    await talk.chat(1, 3_000)

    assert (await talk.say(text(kind, 19_000))).status == "completed"
    assert text(kind, 19_000) in (talk.steps[-1].prompt, talk.steps[-1].first_prompt)


@pytest.mark.parametrize("kind", TEXTS)
async def test_a_tokenizer_that_counts_three_times_as_many_is_believed(start, monkeypatch, kind):
    monkeypatch.setattr("turnfleet.testing.api.tokens.tokens_in_bytes", lambda size: size * 3 // 4)
    talk = await start(windows={MODEL: WINDOW}, context_window=WINDOW)
    for _ in range(10):
        assert (await talk.say(text(kind, 700), reply(text(kind, 700)))).status == "completed"

    assert stages(talk.events)
