import os

import pytest

from turnfleet import ToolError
from turnfleet_tools.workspace import files
from turnfleet_tools.workspace.paths import locate


@pytest.fixture
def workspace(tmp_path):
    for name, text in (("inside/sub/f", "ours"), ("outside/f", "theirs")):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    links = {"near": "sub", "mounted": "/workspace/sub", "up": "../outside", "far": tmp_path / "outside", "o": "o"}
    for name, target in links.items():
        (tmp_path / "inside" / name).symlink_to(target)
    return tmp_path / "inside"


def load(workspace, path):
    with locate(workspace, path) as entry:
        return entry.path, files.load(entry).data


@pytest.mark.parametrize("path", ["sub/f", "./sub//f", "sub/../sub/f", "/workspace/sub/f", "near/f", "mounted/f"])
def test_a_file_has_one_name_however_it_is_reached(workspace, path):
    assert load(workspace, path) == ("sub/f", b"ours")


def test_no_path_leads_out(workspace):
    outside = workspace.parent / "outside"
    for path in ("../outside/f", "sub/../../outside/f", "/workspace/../outside/f", f"{outside}/f", "up/f", "far/f"):
        with pytest.raises(ToolError, match="outside the workspace"), locate(workspace, path, make_folders=True):
            pass


def test_odd_files_are_refused_without_waiting(workspace):
    os.mkfifo(workspace / "fifo")
    with open(workspace / "sparse", "wb") as file:
        file.truncate(2**36)
    causes = {"fifo": "not a regular", "fifo/f": "Not a dir", "sparse": "over 32 MB", "o": "too many", "sub": "folder"}
    for path, cause in (causes | {"": "1 to 4096", "a\0": "NUL", "x" * 300: "too long"}).items():
        with pytest.raises(ToolError, match=cause):
            load(workspace, path)


@pytest.mark.parametrize(("swapped", "target"), [("sub", "../outside"), ("sub/f", "../../outside/f")])
def test_a_link_swapped_in_after_the_look_for_one_is_not_followed(workspace, monkeypatch, swapped, target):
    readlink, victim = os.readlink, workspace / swapped

    def look_then_swap(name, dir_fd):
        try:
            return readlink(name, dir_fd=dir_fd)
        finally:
            if name == victim.name:
                victim.rename(workspace / "moved")
                victim.symlink_to(target)

    monkeypatch.setattr(os, "readlink", look_then_swap)
    with pytest.raises(ToolError, match=r"Not a directory|symbolic links"):
        load(workspace, "sub/f")


def test_a_file_that_changes_during_a_write_is_left_alone(workspace):
    with pytest.raises(ToolError, match="changed while"), locate(workspace, "sub/f") as entry:
        before = files.status_of(entry)
        (workspace / "sub/f").write_text("somebody else's")
        files.store(entry, b"late", before)
    assert [file.read_text() for file in (workspace / "sub").iterdir()] == ["somebody else's"]
