import json

from tests.admin.helpers import ids
from tests.test_docs import run_snippets


async def test_the_guides_snippet_exports_and_erases_one_customer(client, monkeypatch, tmp_path):
    for customer in ("u9", "u10"):
        await client.send("a", "hi", conversation=f"of {customer}", labels={"customer": customer})

    report = await run_snippets("docs/admin.md", monkeypatch).forget(client, "u9", tmp_path / "u9.jsonl")

    assert json.loads((tmp_path / "u9.jsonl").read_bytes())["id"] == "of u9"
    assert (report.count, await ids(client)) == (1, ["of u10"])
