import re

import pytest

from turnfleet.testing import Reply

LONG = Reply("and so on " * 400, chunk=4000)


@pytest.mark.parametrize(
    ("summary", "status", "out", "err"),
    [
        ("In short.", 0, "Compacted.\n", r"  · compacted from 1,\d+ to \d+ tokens \(autocompact\)\n"),
        ("", 3, "", r"  ! failed: the summary failed: the summary was empty\n"),
    ],
)
async def test_compact_tells_how_it_went(cli, serve, summary, status, out, err):
    running = await serve([LONG, summary])
    await (await running.client.send("shop", "Hi", conversation="c1")).result()
    done = await cli.run("compact", "c1", "--instructions", "Keep the jokes.")

    assert (done.status, done.out) == (status, out)
    assert re.fullmatch(err, done.err)
    assert running.api.requests[-1].prompt.endswith("Keep the jokes.")


async def test_an_unknown_conversation_is_an_error_of_one_line(cli, serve):
    await serve([])
    done = await cli.run("compact", "c1")

    assert (done.status, done.err.count("\n")) == (1, 1)
    assert "there is no conversation 'c1'" in done.err
