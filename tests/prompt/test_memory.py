import pytest

from turnfleet_broker.errors import ConfigError
from turnfleet_worker.prompt.memory import MAX_MEMORY_CHARACTERS, MemoryFiles


@pytest.fixture
def memory(write, tmp_path):
    write("root/AGENTS.md", "top")
    write("root/a/CLAUDE.md", "outer")
    write("root/a/b/c/AGENTS.md", "inner")
    write("root/a/b/c/code.py", "")
    write("root-other/AGENTS.md", "secret")
    return MemoryFiles(tmp_path / "root")


def test_the_top_file_is_agents_else_claude(write, tmp_path):
    assert MemoryFiles(tmp_path).top == ""
    write("CLAUDE.md", "\ufeff---\r\nBe brief.\r\n")
    assert MemoryFiles(tmp_path).top == "---\nBe brief."
    write("AGENTS.md", "Be kind.")
    assert MemoryFiles(str(tmp_path)).top == "Be kind."


def test_mistakes_are_named_at_load(write, tmp_path):
    file = write("AGENTS.md", "é".encode("utf-16"))
    for root, cause in [(tmp_path, f"{file}: it is not UTF-8"), (file, "not a file"), (tmp_path / "x", "no such")]:
        with pytest.raises(ConfigError, match=cause):
            MemoryFiles(root)


@pytest.mark.parametrize("path", ["a/b/c/code.py", "a/b/c", "./a/../a/b/c/", "a/b/c/new/file", "{root}/a/b/c/code.py"])
def test_nested_files_come_outermost_first(memory, path):
    assert memory.nested(path.format(root=memory.root)) == [("a/CLAUDE.md", "outer"), ("a/b/c/AGENTS.md", "inner")]


@pytest.mark.parametrize(
    "path",
    [
        "",
        "AGENTS.md",
        "../root-other/x",
        "{root}-other/x",
        "a/out/x",
        "loop/x",
        "a/\0",
        "\ud83d",
        "x" * 999,
        "a/" * 9999,
    ],
    ids=lambda path: ascii(path[:20]),
)
def test_paths_at_the_top_outside_or_malformed_give_nothing(memory, path):
    (memory.root / "a/out").symlink_to("../../root-other")
    (memory.root / "loop").symlink_to("loop")
    assert memory.nested(path.format(root=memory.root)) == []


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: file.write_bytes(b"secret\xff"),
        lambda file: file.write_text("secret" * MAX_MEMORY_CHARACTERS),
        lambda file: file.symlink_to("../../../root-other/AGENTS.md"),
        lambda file: file.mkdir(),
    ],
)
def test_a_bad_nested_file_is_skipped_and_logged_without_its_content(memory, caplog, spoil):
    spoil(memory.root / "a/b/AGENTS.md")
    assert [text for _, text in memory.nested("a/b/c")] == ["outer", "inner"]
    (record,) = caplog.records
    assert "a/b/AGENTS.md" in record.cause
    assert "secret" not in str(vars(record))
