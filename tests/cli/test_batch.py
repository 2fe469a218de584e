"""`send --file`. A request to the model is counted by its prompt, so anything that is doubled shows."""

import asyncio
import json
import signal
from collections import Counter

import pytest

from tests.cli.running import until
from tests.support.fleet import app
from turnfleet.testing import Call, Fault, Reply

SEND = ["send", "shop", "--file", "in.jsonl", "--out", "out.jsonl"]
A_DIME = {"input_tokens": 0, "output_tokens": 10_000}


class Batch:
    """Its model echoes, and holds back the answers to prompts that start with "slow" until `go` is set."""

    def __init__(self, cli):
        self.cli, self.go = cli, asyncio.Event()
        self.source, self.out = cli.folder / "in.jsonl", cli.folder / "out.jsonl"

    def answer(self, request):
        if request.prompt == "fail" and not self.go.is_set():
            return Fault(400, headers={"x-should-retry": "false"}, message="no")
        if request.prompt == "who" and not request.step:
            return Reply(Call("whoami"))
        text = request.results[0].text if request.step else f"re: {request.prompt}"
        return Reply(*[self.go] * request.prompt.startswith("slow"), text, usage=A_DIME)

    def write(self, *entries):
        lines = (json.dumps({"input": each} if isinstance(each, str) else each) for each in entries)
        self.source.write_text("".join(f"{line}\n" for line in lines))

    async def run(self, *flags, **options):
        return await self.cli.run(*SEND, *flags, **options)

    async def start_until_asked(self, count, *flags):
        sending = self.cli.start(*SEND, *flags)
        await until(lambda: self.asked.total() >= count, lambda: f"{count} requests from {sending}")
        return sending

    @property
    def asked(self):
        return Counter(request.prompt for request in self.fleet.api.requests)

    @property
    def rows(self):
        return sorted(map(json.loads, self.out.read_text().splitlines()), key=lambda row: row["line"])

    @property
    def texts(self):
        return [row["text"] for row in self.rows]


@pytest.fixture
async def batch(cli, serve):
    batch = Batch(cli)
    batch.fleet = await serve(batch.answer)
    return batch


async def test_each_line_gets_a_result_and_a_second_run_sends_nothing(batch):
    batch.write("a", "a", {"id": 7, "input": "who", "context": {"customer": "ada"}, "labels": {"shop": "north"}})
    flags = ["--tenant", "acme", "--context", '{"customer": "nobody"}', "--label", "run=1", "--json"]
    planned = json.loads((await batch.run(*flags, "--dry-run")).out)
    assert (planned["statuses"], batch.asked, batch.out.exists()) == ({"unsent": 3}, {}, False)
    assert "mistyped" in (await batch.run(*flags, "--dry-run", "--namespace", "mistyped")).error_line

    first, second = await batch.run(*flags), await batch.run(*flags)
    rows, summary = batch.rows, json.loads(first.out)
    assert (first.status, second.out, batch.asked) == (0, first.out, {"a": 2, "who": 2})
    assert [(row["line"], row["id"], row["status"], row["text"]) for row in rows] == [
        (1, None, "completed", "re: a"),
        (2, None, "completed", "re: a"),
        (3, 7, "completed", "acme/ada"),
    ]
    assert summary["cost_usd"] == pytest.approx(sum(row["cost_usd"] for row in rows)) and rows[0]["cost_usd"] > 0
    stored = await batch.fleet.client.admin.conversation(rows[2]["conversation"], tenant="acme")
    assert stored.labels == {"batch": [summary["batch"]], "run": ["1"], "shop": ["north"]}
    assert sorted(path.name for path in batch.cli.folder.iterdir()) == ["in.jsonl", "out.jsonl"]

    assert "another agent, tenant" in (await batch.run()).error_line
    batch.out.unlink()
    await batch.run(*flags)
    assert batch.asked["a"] == 4  # without its results, it is a new batch


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
async def test_after_an_interruption_and_an_edit_nothing_is_doubled_or_lost(batch, ending):
    batch.write("a", "slow", "slow", "slow, then removed", "b")
    sending = await batch.start_until_asked(4, "--concurrency", "3")
    assert "another `turnfleet send`" in (await batch.run()).error_line
    sending.signal(ending)
    assert (await sending.ended()).status == (130 if ending == signal.SIGINT else -ending)
    assert (batch.texts, batch.asked["b"]) == (["re: a"], 0)

    with batch.out.open("a") as file:
        file.write('{"line": 2, "id": null, "sta')
    batch.write("new", "slow", "a", "slow", "slow", "b")
    batch.go.set()
    assert (await batch.run()).out.startswith("6 lines: 6 completed.")
    assert batch.asked == {"new": 1, "a": 1, "slow": 3, "slow, then removed": 1, "b": 1}
    assert Counter(batch.texts) == {f"re: {prompt}": count for prompt, count in batch.asked.items()}


@pytest.mark.parametrize("moment", ["ledger.Ledger.confirm", "ledger.Ledger.land", "sending.Client.send"])
async def test_a_crash_between_two_writes_doubles_nothing(batch, moment):
    batch.write("a", "b")
    assert (await batch.run(patches={f"turnfleet.cli.batch.{moment}": die})).status == -signal.SIGKILL
    assert (await batch.run()).status == 0
    assert (batch.asked, batch.texts) == ({"a": 1, "b": 1}, ["re: a", "re: b"])


def die(*args, **kwargs):
    signal.raise_signal(signal.SIGKILL)


@pytest.mark.parametrize("lost", [1, 40])
async def test_results_that_were_cut_short_are_fetched_again(batch, lost):
    batch.write("a", "b")
    await batch.run()
    whole = batch.out.read_bytes()
    batch.out.write_bytes(whole[:-lost])
    await batch.run()
    assert (batch.out.read_bytes(), batch.asked.total()) == (whole, 2)


async def test_the_cap_holds_over_all_runs_until_it_is_raised(batch):
    batch.write(*map(str, range(12)))
    for _ in range(2):
        stopped = await batch.run("--max-cost", "0.55")
        assert (stopped.status, batch.asked.total()) == (5, 5)
        assert stopped.out.startswith("12 lines: 5 completed, 7 not sent. Spent: $0.50")
    finished = await batch.run("--max-cost", "5", terminal=True)
    assert (finished.status, batch.texts) == (0, [f"re: {number}" for number in range(12)])
    assert "7/7" in finished.out and batch.asked.total() == 12


async def test_a_cap_stops_the_batch_if_the_price_is_not_known(cli, fleet):
    from turnfleet.testing.api import ScriptedAPI
    from turnfleet.testing.api.models import ModelSpec

    running = await fleet(app(name="shop", model="x"), ScriptedAPI(lambda _: "Hi.", models={"x": ModelSpec()}))
    cli.use(running.settings.redis_url, running.settings.namespace)
    Batch(cli).write("a", "b")
    stopped = await cli.run(*SEND, "--max-cost", "100")
    assert (stopped.status, running.api.served) == (5, 1)
    assert "price is not known" in stopped.out


async def test_failed_lines_are_sent_again_only_on_request(batch):
    batch.write("a", "fail")
    assert [(await batch.run()).status for _ in range(2)] == [3, 3]
    failures = batch.asked["fail"]
    batch.go.set()
    assert [(await batch.run("--retry-failed")).status for _ in range(2)] == [0, 0]
    assert [row["status"] for row in batch.rows] == ["completed", "failed", "completed"]
    assert batch.asked == {"a": 1, "fail": failures + 1}


async def test_an_edited_entry_that_keeps_its_id_is_sent_only_if_it_had_failed(batch):
    batch.write({"id": "x", "input": "a"}, {"id": "y", "input": "fail"})
    await batch.run()
    batch.write({"id": "x", "input": "edited"}, {"id": "y", "input": "mended"})
    again = await batch.run()
    assert (again.status, batch.asked["edited"], batch.asked["mended"]) == (0, 0, 1)
    assert "not sent again: line 1." in again.err


async def test_the_lines_of_one_conversation_keep_their_order_when_its_queue_is_full(batch):
    batch.cli.env["TURNFLEET_MAX_QUEUED_PER_CONVERSATION"] = "2"
    batch.write(*({"conversation": "c", "input": f"slow {number}"} for number in range(6)))
    sending = batch.cli.start(*SEND)
    await sending.remarks("Waiting, as the conversation already has 2 turns waiting")
    batch.go.set()
    assert (await sending.ended()).status == 0
    assert list(batch.asked) == [f"slow {number}" for number in range(6)]


async def test_a_conversation_that_is_deleted_meanwhile_is_not_brought_back(batch):
    batch.write("a", {"conversation": "c", "input": "slow"}, "slow too")
    sending = await batch.start_until_asked(3)
    sending.kill()
    await batch.fleet.client.delete("c")
    batch.go.set()
    assert (await batch.run()).status == 3
    assert ([row["status"] for row in batch.rows], batch.asked["slow"]) == (["completed", "cancelled", "completed"], 1)


async def test_a_file_as_windows_saves_it_is_the_same_batch(batch):
    batch.write("señor", "one\u2028line")
    await batch.run()
    batch.source.write_bytes('\ufeff\r\n{ "input":"señor" }\r\n \r\n\ufeff{"input": "one\u2028line"}'.encode())
    assert (await batch.run()).out.startswith("2 lines: 2 completed.")
    piped = await batch.cli.run("send", "shop", "--file", "-", "--out", "out.jsonl", input=batch.source.read_bytes())
    assert (piped.status, batch.asked.total()) == (0, 2)


GOOD = b'{"id": 1, "input": "fine"}\r\n\r\n'
BROKEN = {
    GOOD + b'{"input": "cut': "line 3: Input data was truncated",
    GOOD + b'{"prompt": "x"}': "line 3: Object contains unknown field `prompt`; the fields are: input, ",
    GOOD + b'[{"input": "x"}]': "line 3: Expected `object`, got `array`; each line must be one whole JSON object",
    GOOD + b'{"input": " "}': "line 3: the input is empty",
    GOOD + b'{"input": "x", "agent": "shpo"}': "line 3: there is no agent 'shpo'",
    GOOD + b'{"input": "x", "conversation": ""}': "line 3: a conversation id must be",
    GOOD + b'{"input": "x", "labels": {"a b": "c"}}': "line 3: ",
    GOOD + b'{"input": "x", "id": "1"}': "line 3: the id '1' is also that of line 1",
    GOOD + '{"input": "señor"}'.encode("cp1252"): "line 3: it is not UTF-8",
    b"\r\n": "line 1: the file has no entries",
    GOOD.decode().encode("utf-16"): "line 1: it holds NUL bytes, as UTF-16 does; save the file as UTF-8",
}


async def test_a_broken_entry_is_named_before_anything_is_sent(batch):
    for content, words in BROKEN.items():
        batch.source.write_bytes(content)
        assert f"in.jsonl, {words}" in (await batch.run()).error_line
    assert not (await batch.fleet.client.admin.conversations()).conversations
    assert [path.name for path in batch.cli.folder.iterdir()] == ["in.jsonl"]


async def test_a_file_that_holds_no_results_is_never_written_to(batch):
    batch.write("a")
    for content in (b"my notes", batch.source.read_bytes()):
        batch.out.write_bytes(content)
        assert "is not a batch's result" in (await batch.run()).error_line
        assert batch.out.read_bytes() == content
    assert "cannot keep track" in (await batch.run("--out", "absent/out.jsonl")).error_line
    assert "does not go with --file" in (await batch.run("-c", "c1")).error_line
    assert "needs --file" in (await batch.cli.run("send", "shop", "Hi", "--max-cost", "1")).error_line
    assert not batch.asked
