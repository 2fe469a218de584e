"""Images, PDFs and text that go with an input. What each is, is told from its content and not from its name."""

import base64
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from turnfleet_broker.content import MAX_INPUT_BYTES, clean_text, refusing_at
from turnfleet_broker.errors import InvalidRequest, TooLarge
from turnfleet_broker.media import check_image

_MAX_TITLE_CHARACTERS = 500
_TOO_LARGE = f"it takes the input over {MAX_INPUT_BYTES // 2**20} MB (images and PDFs count as base64)"
_UNSUPPORTED = "it is not a JPEG, PNG, GIF or WebP image, a PDF or UTF-8 text"

_IMAGE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP", re.DOTALL)
_PDF = re.compile(rb"(?:\xef\xbb\xbf)?\s*%PDF-\d")
_PDF_ENCRYPTION = re.compile(rb"/Encrypt(?:\s+\d+\s+\d+\s+R|\s*<<)")  # The trailer, which is never compressed, has it.
_PDF_TAIL_BYTES = 1024  # As far back as readers look for the end marker.

_Block = dict[str, Any]


@dataclass(frozen=True)
class Attachment:
    data: bytes | str = field(repr=False)
    """A file's content, or pasted text."""
    name: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.data, bytearray | memoryview):
            object.__setattr__(self, "data", bytes(self.data))
        if not isinstance(self.data, bytes | str):
            kind = type(self.data).__name__
            raise InvalidRequest(f"an attachment holds bytes or text, not {kind}; for a file, use Attachment.from_file")
        if not isinstance(self.name, str | None):
            raise InvalidRequest(f"an attachment's name must be text, not {type(self.name).__name__}")

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        label = f"attachment {os.fspath(path)!r}"
        try:
            with open(path, "rb") as file:
                data = file.read(MAX_INPUT_BYTES + 1)
        except OSError as error:
            raise InvalidRequest(f"{label}: {error.strerror}") from None
        if len(data) > MAX_INPUT_BYTES:
            raise TooLarge(f"{label}: {_TOO_LARGE}")
        return cls(data, os.path.basename(path))


def attachment_blocks(attachments: Sequence[Attachment]) -> list[_Block]:
    """A content block for each, or `InvalidRequest` for the first that the API cannot take."""
    if not isinstance(attachments, Sequence) or isinstance(attachments, str | bytes):
        raise InvalidRequest(f"attachments must be a list, not {type(attachments).__name__}")
    for index, attachment in enumerate(attachments):
        if not isinstance(attachment, Attachment):
            raise InvalidRequest(f"attachments[{index}] must be an Attachment, not {type(attachment).__name__}")
    images = sum(isinstance(each.data, bytes) and bool(_IMAGE.match(each.data)) for each in attachments)
    blocks, size = [], 0
    for index, attachment in enumerate(attachments):
        with refusing_at(f"attachment {attachment.name!r:.200}" if attachment.name else f"attachments[{index}]"):
            if len(attachment.data) > MAX_INPUT_BYTES:
                raise TooLarge(_TOO_LARGE)
            blocks.append(_block(attachment, images))
            size += len(blocks[-1]["source"]["data"].encode())
            if size > MAX_INPUT_BYTES:
                raise TooLarge(_TOO_LARGE)
    return blocks


def _block(attachment: Attachment, images: int) -> _Block:
    data = attachment.data
    if isinstance(data, bytes) and _IMAGE.match(data):
        return {"type": "image", "source": _base64_source(check_image(data, among=images), data)}
    if isinstance(data, bytes) and _PDF.match(data):
        _check_pdf(data)
        source = _base64_source("application/pdf", data)
    else:
        source = {"type": "text", "media_type": "text/plain", "data": _text(data)}
    title = clean_text(attachment.name or "").strip()[:_MAX_TITLE_CHARACTERS]
    return {"type": "document", "source": source} | ({"title": title} if title else {})


def _base64_source(media_type: str, data: bytes) -> _Block:
    return {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}


def _check_pdf(data: bytes) -> None:
    if b"%%EOF" not in data.rstrip(b"\0\t\n\r ")[-_PDF_TAIL_BYTES:]:
        raise InvalidRequest("the PDF is damaged or cut off")
    if _PDF_ENCRYPTION.search(data):
        raise InvalidRequest("the PDF is encrypted; save a copy without a password")


def _text(data: bytes | str) -> str:
    try:
        text = (data.encode() if isinstance(data, str) else data).decode("utf-8-sig")
    except UnicodeEncodeError:
        raise InvalidRequest("it holds a lone surrogate, which is not valid Unicode") from None
    except UnicodeDecodeError:
        raise InvalidRequest(_UNSUPPORTED) from None
    if isinstance(data, bytes) and "\0" in text:
        raise InvalidRequest(_UNSUPPORTED)
    if not text or text.isspace():
        raise InvalidRequest("it is empty or only whitespace")
    return clean_text(text.replace("\r\n", "\n").replace("\r", "\n"))
