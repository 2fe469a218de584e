"""Whether the API would take an image or a PDF."""

import io
import re
from typing import TYPE_CHECKING

from turnfleet_broker.errors import InvalidRequest, TooLarge

if TYPE_CHECKING:
    import PIL.Image

# The API's limits.
MAX_IMAGE_BYTES = 10 * 2**20 * 3 // 4  # 10 MB once in base64
MAX_IMAGE_SIDE = 8000
MAX_IMAGES = 600
MANY_IMAGES = 20
MAX_SIDE_AMONG_MANY = 2000
MAX_PDF_PAGES = 600


def open_image(data: bytes) -> tuple["PIL.Image.Image", str]:
    """The image, of which only the header has been read, and its media type."""
    import PIL.Image  # slow to import, and most processes never see an image

    media_type, complete = _identify_image(data)
    try:
        if complete:
            return PIL.Image.open(io.BytesIO(data), formats=[media_type.removeprefix("image/")]), media_type
    except PIL.Image.DecompressionBombError:
        raise InvalidRequest(f"the image has too many pixels; the limit is {MAX_IMAGE_SIDE} a side") from None
    except Exception:  # Pillow's parsers raise all sorts
        pass
    raise InvalidRequest(f"the image ({media_type}) is damaged or cut off")


def check_image(data: bytes, *, among: int = 1) -> str:
    """Return the media type of an image that the API accepts in a message with `among` images in all."""
    if among > MAX_IMAGES:
        raise InvalidRequest(f"there are {among} images; the limit is {MAX_IMAGES}")
    if len(data) > MAX_IMAGE_BYTES:
        raise TooLarge(f"the image has {len(data):,} bytes; the limit is {MAX_IMAGE_BYTES:,} (10 MB in base64)")
    image, media_type = open_image(data)
    width, height = image.size
    limit = MAX_SIDE_AMONG_MANY if among > MANY_IMAGES else MAX_IMAGE_SIDE
    if max(width, height) > limit:
        condition = f" with over {MANY_IMAGES} images" if among > MANY_IMAGES else ""
        raise InvalidRequest(f"the image is {width}x{height} pixels; the limit is {limit} a side{condition}")
    return media_type


def _identify_image(data: bytes) -> tuple[str, bool]:
    """The media type, and whether the file's end is there."""
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png", data.rfind(b"IEND") > 0
    if data.startswith(b"\xff\xd8\xff"):
        return "image/jpeg", data.rfind(b"\xff\xd9") > 0
    if data.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif", data.rfind(b"\0;") > 0
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "image/webp", len(data) >= 8 + int.from_bytes(data[4:8], "little")
    raise InvalidRequest("the image is not a JPEG, PNG, GIF or WebP file")


def check_pdf(data: bytes) -> None:
    if b"%PDF-" not in data[:1024]:
        raise InvalidRequest('the document is not a PDF file; send plain text with a source of type "text"')
    if b"%%EOF" not in data:
        raise InvalidRequest("the PDF file is cut off")
    # Either count alone may be too high. Pages in compressed streams escape both, and are left to the API.
    declared = max(map(int, re.findall(rb"/Count\s+(\d{1,9})", data)), default=0)
    if (pages := min(declared, len(re.findall(rb"/Type\s*/Page\b", data)))) > MAX_PDF_PAGES:
        raise InvalidRequest(f"the PDF file has {pages} pages; the limit is {MAX_PDF_PAGES}")
