"""Images in results are fitted or replaced by a note. Documents in inputs are checked when they are sent."""

import base64
import io
import json
from random import Random

import PIL.Image
import pytest

from tests.context.talk import reply
from tests.tools.images import png
from turnfleet import Image, InvalidRequest, tool
from turnfleet.testing import Call
from turnfleet_tools.results import encode_result

PAGE = b"1 0 obj << /Type /Page >> endobj\n"


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def blocks(*values):
    return json.loads(encode_result(values))


def opened(block):
    image = PIL.Image.open(io.BytesIO(base64.b64decode(block["source"]["data"])))
    assert block["source"]["media_type"] == image.get_format_mimetype()
    return image


def pdf(pages=1):
    return b"%%PDF-1.4\n<< /Type /Pages /Count %d >>\n%b%%%%EOF" % (pages, PAGE * pages)


def document(file, **source):
    data = base64.b64encode(file).decode()
    return {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": data} | source}


async def test_a_history_with_many_large_images_stays_valid(start):
    @tool(read_only=True)
    async def screenshot():
        return ["The page:", Image(png(9000, 9)), Image(b"<svg/>"), "That is all."]

    talk = await start(tools=[screenshot])
    result = await talk.say("Look.", reply(*[Call("screenshot")] * 21))

    assert result.status == "completed"
    assert talk.steps[-1].raw.count(b'"type":"image"') == 21
    assert talk.steps[-1].results[0].text.splitlines() == [
        "The page:",
        "[The image above was scaled down from 9000x9 to 2000x2 pixels.]",
        "[An image is left out here: the image is not a JPEG, PNG, GIF or WebP file.]",
        "That is all.",
    ]


@pytest.mark.parametrize(
    ("kind", "mode", "grey"),
    [
        ("png", "L", 128),
        ("png", "I;16", 0x8000),
        ("jpeg", "CMYK", (0, 0, 0, 127)),
        ("gif", "L", 128),
        ("webp", "L", 128),
    ],
)
def test_an_image_is_scaled_to_2000_pixels_and_keeps_its_looks(kind, mode, grey):
    fitted = opened(blocks(Image(saved(PIL.Image.new(mode, (40, 4000), grey), kind)))[0])

    assert fitted.size == (20, 2000)
    assert fitted.convert("L").getpixel((10, 10)) == pytest.approx(128, abs=3)


def test_transparency_and_the_way_up_are_kept():
    (exif := PIL.Image.Exif())[0x0112] = 6  # taken on its side
    photo = saved(PIL.Image.new("RGB", (4000, 40)), "jpeg", exif=exif)
    clear = saved(PIL.Image.new("RGBA", (4000, 40)), "png")

    assert opened(blocks(Image(photo))[0]).size == (20, 2000)
    assert opened(blocks(Image(clear))[0]).getpixel((0, 0))[3] == 0


def test_an_image_with_too_many_bytes_is_made_smaller(monkeypatch):
    monkeypatch.setattr("turnfleet_tools.results.MAX_IMAGE_BYTES", 6_000)
    noise = PIL.Image.frombytes("RGB", (200, 200), Random(0).randbytes(120_000))
    block, _ = blocks(Image(saved(noise, "png")))

    assert len(block["source"]["data"]) <= 8_000
    assert 50 < opened(block).width < 200


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (png(50, 50)[:-20], "cut off"),
        (png(50, 50)[:41] + bytes(12) + png(50, 50)[53:], "damaged"),
        (b"GIF89a\xff\xff\xff\xff\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;", "too many pixels"),
    ],
    ids=["cut", "damaged", "bomb"],
)
def test_an_image_that_cannot_be_read_becomes_a_note(file, cause):
    before, note, after = (block["text"] for block in blocks("Before", Image(file), "After"))
    assert (before, after) == ("Before", "After") and cause in note


def test_images_beyond_the_apis_limit_become_one_note():
    *images, note = blocks(*[Image(png())] * 602)
    assert (len(images), note["text"]) == (600, "[Only the first 600 of 602 images are shown.]")


async def test_a_document_that_the_api_would_refuse_is_refused_at_send(start):
    talk = await start()
    for block, cause in [
        (document(b"Dear Sir"), "not a PDF"),
        (document(pdf(), media_type="text/plain"), "must be a PDF"),
        (document(pdf()[:-5]), "cut off"),
        (document(b"", data="not base64!"), "not valid base64"),
        (document(pdf(601)), "601 pages; the limit is 600"),
        (document(b"", data="A" * (33 << 20)), "over 32 MB"),
    ]:
        with pytest.raises(InvalidRequest, match=cause):
            await talk.send([block])

    assert (await talk.say([document(pdf(600))])).status == "completed"
