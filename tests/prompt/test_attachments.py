import base64
from pathlib import Path

import pytest

from tests.tools.images import GIF, JPEG, WEBP, png
from turnfleet.testing import check_request
from turnfleet_broker.attachments import Attachment, attachment_blocks
from turnfleet_broker.content import MAX_INPUT_BYTES
from turnfleet_broker.errors import InvalidRequest

PDF = b"%PDF-1.7\n1 0 obj\n<< /Type /Catalog >>\nendobj\ntrailer\n<< /Root 1 0 R >>\nstartxref\n9\n%%EOF\n"


def test_each_kind_is_told_by_its_content():
    files = [png(), JPEG, GIF, WEBP, PDF + bytes(2000)]
    blocks = attachment_blocks([Attachment(data, "misnamed.txt") for data in files])
    kinds = [block["source"]["media_type"] for block in blocks]
    assert kinds == ["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"]
    assert [base64.b64decode(block["source"]["data"]) for block in blocks] == files
    assert [block.get("title") for block in blocks] == [None] * 4 + ["misnamed.txt"]
    check_request({"model": "claude-sonnet-5-6", "max_tokens": 1, "messages": [{"role": "user", "content": blocks}]})


@pytest.mark.parametrize("data", ["é\nb", "\ufeffé\r\nb", "\ufeffé\r\nb".encode(), bytearray("é\rb".encode())])
def test_text_as_people_save_it(data):
    source = {"type": "text", "media_type": "text/plain", "data": "é\nb"}
    assert attachment_blocks([Attachment(data)]) == [{"type": "document", "source": source}]


def test_from_file(write, tmp_path):
    assert Attachment.from_file(write("in/a.pdf", PDF)) == Attachment(PDF, "a.pdf")
    with pytest.raises(InvalidRequest, match=r"b\.pdf': No such file"):
        Attachment.from_file(tmp_path / "b.pdf")
    with pytest.raises(InvalidRequest, match="over 32 MB"):
        Attachment.from_file(write("huge", bytes(MAX_INPUT_BYTES + 1)))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        ("\ufeff \n", "empty"),
        ("\ud83d", "lone surrogate"),
        (b"PK\x03\x04\0\0", "not a JPEG.*or UTF-8 text"),
        ("text".encode("utf-16"), "not a JPEG.*or UTF-8 text"),
        (png()[:-12], "cut off"),
        (png(8001, 1), "8001x1"),
        (PDF[:-10], "cut off"),
        (PDF.replace(b"/Root", b"/Encrypt 2 0 R /Root"), "encrypted"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_what_the_api_cannot_take_is_named_with_the_cause(data, cause):
    with pytest.raises(InvalidRequest, match=f"^attachment 'a': .*{cause}"):
        attachment_blocks([Attachment("fine"), Attachment(data, "a")])


def test_limits_count_all_attachments_together():
    with pytest.raises(InvalidRequest, match=r"attachments\[20\]: .*over 20 images"):
        attachment_blocks([Attachment(png())] * 20 + [Attachment(png(2001, 1))])
    with pytest.raises(InvalidRequest, match=r"attachments\[1\]: .*over 32 MB"):
        attachment_blocks([Attachment(PDF + bytes(13 * 2**20))] * 2)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: Attachment(Path("a.pdf")), "use Attachment.from_file"),
        (lambda: Attachment("text", Path("a")), "name must be text"),
        (lambda: attachment_blocks(Attachment("text")), "must be a list"),
        (lambda: attachment_blocks(["a.pdf"]), "must be an Attachment"),
    ],
)
def test_wrong_types(mistake, cause):
    with pytest.raises(InvalidRequest, match=cause):
        mistake()
