import io

import PIL.Image
import pypdf
import pytest
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from turnfleet import InvalidRequest, ToolContext
from turnfleet_tools.workspace.seen import MAX_FILES, Seen

FORMS = {
    "plain": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "unfinished": lambda text: text.rstrip("\n").encode(),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "ansi": lambda text: text.replace("\n", "\r\n").encode("windows-1252"),
}


@pytest.mark.parametrize("form", FORMS)
async def test_text_as_people_save_it(desk, form):
    file = desk.folder / "f"
    file.write_bytes(FORMS[form]("café:\n\tone\n\ttwo\n"))
    file.chmod(0o751)

    read, found, edited = await desk.batch(
        ("read", {"path": "f"}),
        ("grep", {"pattern": "^café:$|two$"}),
        ("edit", {"path": "f", "old": "café:\n\tone", "new": "thé:\n\t1\n\t1½"}),
    )

    assert read.text.splitlines()[:3] == ["1\tcafé:", "2\t\tone", "3\t\ttwo"]
    assert found.text == "f:1:café:\nf:3:\ttwo"
    assert edited.text == "Edited f, at line 1."
    assert file.read_bytes() == FORMS[form]("thé:\n\t1\n\t1½\n\ttwo\n")
    await desk.ok("write", path="f", content="né\nw" if form == "unfinished" else "né\nw\n")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (FORMS[form]("né\nw\n"), 0o751)


async def test_only_what_was_read_and_is_unchanged_may_be_changed_on_any_worker(desk):
    for name in "fg":
        (desk.folder / name).write_text("one")
    assert "has not been read" in await desk.fails("edit", path="f", old="one", new="two")
    assert "has not been read" in await desk.fails("write", path="f", content="two")
    await desk.batch(("read", {"path": "f"}), ("read", {"path": "./g"}))

    await desk.fleet.drain(desk.fleet.tool_workers[0])
    await desk.fleet.add_tool_worker()
    await desk.ok("edit", path="f", old="one", new="two")
    await desk.ok("write", path="g", content="two")
    await desk.bash("printf owt > f; touch g")

    assert "has changed" in await desk.fails("write", path="f", content="three")
    await desk.ok("edit", path="g", old="two", new="three")
    assert {file.name: file.read_text() for file in desk.folder.iterdir()} == {"f": "owt", "g": "three"}


async def test_an_edit_must_be_unambiguous(desk):
    await desk.ok("write", path="new/f", content="aaa b b")
    assert "more than once" in await desk.fails("edit", path="new/f", old="aa", new="c")
    assert "does not occur" in await desk.fails("edit", path="new/f", old="z", new="c")
    await desk.ok("edit", path="new/f", old="b", new=r"\1", replace_all=True)
    assert (desk.folder / "new/f").read_text() == r"aaa \1 \1"


async def test_reading_again_is_cheap_unless_forced(desk):
    (desk.folder / "f").write_text("one\ntwo\n")
    text = await desk.ok("read", path="f")
    assert "force=true" in await desk.ok("read", path="f")
    assert await desk.ok("read", path="f", force=True) == text
    assert await desk.ok("read", path="f", offset=2) == "2\ttwo"


def test_the_read_state_is_bounded():
    seen = Seen(ctx := ToolContext())
    for number in range(MAX_FILES + 1):
        seen.note(f"file{number}", "v", "all")
    assert len(ctx.state) == MAX_FILES
    assert [seen.was_shown(path, "v", "all") for path in ("file0", "file1")] == [False, True]


async def test_the_latest_files_come_back_after_a_compaction_as_they_are_now(desk):
    for number in range(6):
        (desk.folder / f"f{number}").write_text(f"content {number}\n" + "filler\n" * 1500)
        await desk.ok("read", path=f"f{number}")
    await desk.ok("edit", path="f5", old="content 5", new="changed")
    await (await desk.client.compact("c")).result()
    await (await desk.client.send("a", "Go on.", conversation="c")).result()

    sent = desk.fleet.api.requests[-1].raw.decode()
    assert [f"1\\tcontent {number}" in sent for number in range(6)] == [False, True, True, True, True, False]
    assert "1\\tchanged" in sent


def pdf_saying(text):
    def entries(**values):
        return DictionaryObject({NameObject(f"/{name}"): value for name, value in values.items()})

    writer, drawing = pypdf.PdfWriter(), DecodedStreamObject()
    drawing.set_data(b"BT /F 12 Tf (%s) Tj ET" % text)
    font = entries(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page = writer.add_blank_page(200, 200)
    page.update(entries(Resources=entries(Font=entries(F=font))))
    page.replace_contents(drawing)
    writer.write(file := io.BytesIO())
    return file.getvalue()


async def test_images_pdfs_and_other_binary_files(desk):
    PIL.Image.new("RGB", (8, 8)).save(desk.folder / "a.png")
    (desk.folder / "a.pdf").write_bytes(pdf_saying(b"Total: 42"))
    (desk.folder / "b.pdf").write_bytes(b"%PDF-1.7 and no more")
    (desk.folder / "a.out").write_bytes(b"\x7fELF\0\0")

    image, pdf, broken, binary = await desk.batch(
        *(("read", {"path": path}) for path in ("a.png", "a.pdf", "b.pdf", "a.out"))
    )

    assert image.content[0]["source"]["media_type"] == "image/png"
    assert pdf.text == "1\t[Page 1]\n2\tTotal: 42"
    assert "cannot be read as a PDF" in broken.text
    assert "binary file" in binary.text


async def test_no_tool_follows_a_link_that_bash_made_out_of_the_workspace(desk, tmp_path):
    (tmp_path / "secret").write_text("hidden")
    await desk.bash(f"ln -s {tmp_path} out; ln -s {tmp_path}/secret link")

    results = await desk.batch(
        ("read", {"path": "link"}),
        ("grep", {"pattern": "hidden", "path": "out"}),
        ("glob", {"pattern": "*", "path": "out"}),
        ("write", {"path": "out/new", "content": "x"}),
        ("edit", {"path": "link", "old": "hidden", "new": "x"}),
    )

    assert all("outside the workspace" in result.text for result in results)
    assert await desk.ok("grep", pattern="hidden") == "No matches."
    with pytest.raises(InvalidRequest, match="outside"):
        await desk.client.get_file("c", "link")
    with pytest.raises(InvalidRequest, match="outside"):
        await desk.client.put_file("c", "link", b"x")
    assert (tmp_path / "secret").read_text() == "hidden"
