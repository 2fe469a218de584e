"""Rules for images. Only their headers are read."""

import base64
import struct
from collections.abc import Callable, Sequence

from ..errors import Rejected
from ..wire import Json

MAX_IMAGES = 600
MAX_BASE64_BYTES = 10 * 1024 * 1024
MAX_SIDE = 8000
MANY_IMAGES = 20
MAX_SIDE_AMONG_MANY = 2000


def check_images(sources: Sequence[tuple[str, Json]]) -> None:
    """Check all of a request's images, given as (path, source)."""
    if len(sources) > MAX_IMAGES:
        raise Rejected(f"messages: too many images: {len(sources)} > {MAX_IMAGES}")
    many = len(sources) > MANY_IMAGES
    max_side = MAX_SIDE_AMONG_MANY if many else MAX_SIDE
    for path, source in sources:
        if source.get("type") in ("url", "file"):
            continue
        where = f"{path}.image.source.base64"
        if max(_dimensions(source, where)) > max_side:
            raise Rejected(
                f"{where}.data: At least one of the image dimensions exceed max allowed size"
                f"{' for many-image requests' if many else ''}: {max_side} pixels"
            )


def _dimensions(source: Json, where: str) -> tuple[int, ...]:
    media_type, data = str(source.get("media_type")), source.get("data")
    if media_type not in _READERS:
        raise Rejected(f"{where}.media_type: Input should be one of {', '.join(_READERS)}")
    if source.get("type") != "base64" or not isinstance(data, str):
        raise Rejected(f"{where}.data: Field required")
    if len(data) > MAX_BASE64_BYTES:
        raise Rejected(f"{where}: image exceeds 10 MB maximum: {len(data)} bytes > {MAX_BASE64_BYTES} bytes")
    try:
        image = base64.b64decode(data, validate=True)
    except ValueError:
        raise Rejected(f"{where}: invalid base64 data") from None
    try:
        dimensions = _READERS[media_type](image)
    except struct.error:  # It ends within its header.
        dimensions = ()
    if not dimensions or 0 in dimensions:
        raise Rejected(f"{where}.data: Could not process image as {media_type}")
    return dimensions


def _png(image: bytes) -> tuple[int, ...]:
    if image[:8] != b"\x89PNG\r\n\x1a\n" or image[12:16] != b"IHDR":
        return ()
    return struct.unpack_from(">II", image, 16)


def _gif(image: bytes) -> tuple[int, ...]:
    return struct.unpack_from("<HH", image, 6) if image[:6] in (b"GIF87a", b"GIF89a") else ()


def _jpeg(image: bytes) -> tuple[int, ...]:
    if image[:2] != b"\xff\xd8":
        return ()
    offset = 2
    while True:
        lead, marker, length = struct.unpack_from(">BBH", image, offset)
        if lead != 0xFF:
            return ()
        if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):  # A start of frame.
            return struct.unpack_from(">HH", image, offset + 5)
        offset += 1 if marker == 0xFF else 2 + length  # 0xFF is padding.


def _webp(image: bytes) -> tuple[int, ...]:
    if image[:4] != b"RIFF":
        return ()
    match image[8:16]:
        case b"WEBPVP8 ":
            return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", image, 26))
        case b"WEBPVP8L":
            (bits,) = struct.unpack_from("<I", image, 21)
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        case b"WEBPVP8X":
            return tuple(int.from_bytes(side, "little") + 1 for side in struct.unpack_from("3s3s", image, 24))
    return ()


_READERS: dict[str, Callable[[bytes], tuple[int, ...]]] = {
    "image/jpeg": _jpeg,
    "image/png": _png,
    "image/gif": _gif,
    "image/webp": _webp,
}
