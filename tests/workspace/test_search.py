import os

import pytest

from turnfleet_tools.workspace import search_tools

TREE = {
    ".gitignore": "built/\n",
    ".git/config": "hit\n",
    "built/c.py": "hit\n",
    "a.py": "before\nHIT\nafter\n",
    "src/deep/b.py": "hit\n--hit\n",
    "src/notes.txt": "hit\n",
}


@pytest.fixture
def tree(desk):
    for name, text in TREE.items():
        (desk.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (desk.folder / name).write_text(text)
    return desk


async def test_glob(tree):
    assert await tree.ok("glob", pattern="*.py") == "a.py\nsrc/deep/b.py"
    assert await tree.ok("glob", pattern="**/*") == ".gitignore\na.py\nsrc/deep/b.py\nsrc/notes.txt"
    assert await tree.ok("glob", pattern="src/**/*.{py,txt}") == "src/deep/b.py\nsrc/notes.txt"
    assert await tree.ok("glob", pattern="deep/*", path="/workspace/src") == "src/deep/b.py"
    assert await tree.ok("glob", pattern="*", path="built") == "built/c.py"
    assert await tree.ok("glob", pattern="*.go") == "No files match."


async def test_grep(tree):
    assert await tree.ok("grep", pattern="hit", output="files") == "src/deep/b.py\nsrc/notes.txt"
    assert await tree.ok("grep", pattern="hit", output="counts", glob="*.py") == "src/deep/b.py:2"
    assert await tree.ok("grep", pattern="--hit") == "src/deep/b.py:2:--hit"
    around = await tree.ok("grep", pattern="hit", path="a.py", ignore_case=True, context=1)
    assert around == "a.py:1-before\na.py:2:HIT\na.py:3-after"
    assert await tree.ok("grep", pattern="miss", glob="*.go") == "No matches."
    assert "unclosed group" in await tree.fails("grep", pattern="(")
    assert "No such file" in await tree.fails("grep", pattern="hit", path="nowhere")


async def test_a_long_answer_ends_with_a_whole_line_and_says_so(desk):
    (desk.folder / "f").write_text("hit\n" * 100_000)
    *lines, remark = (await desk.ok("grep", pattern="hit")).splitlines()
    assert lines == [f"f:{number}:hit" for number in range(1, len(lines) + 1)]
    assert "There is more" in remark


async def test_an_ignore_file_that_never_ends_costs_only_the_timeout(desk, monkeypatch):
    monkeypatch.setattr(search_tools, "SEARCH_SECONDS", 0.2)
    os.mkfifo(desk.folder / ".ignore")
    assert "was stopped" in await desk.fails("grep", pattern="x")


async def test_the_bytes_of_utf_8_are_not_taken_for_legacy_letters(desk):
    (desk.folder / "modern").write_bytes("café\n".encode() * 5000)  # é ends with the byte of ©
    (desk.folder / "legacy").write_bytes("© 1998\n".encode("windows-1252"))
    assert await desk.ok("grep", pattern="©") == "legacy:1:© 1998"
    assert await desk.ok("grep", pattern="©", output="counts") == "legacy:1"
