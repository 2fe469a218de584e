"""Fits a tool's image to what the API accepts, however many others the conversation comes to hold."""

import io
from typing import TYPE_CHECKING, NamedTuple

from turnfleet_broker.errors import InvalidRequest
from turnfleet_broker.media import MAX_SIDE_AMONG_MANY, open_image

if TYPE_CHECKING:
    import PIL.Image

_MAX_PIXELS = 80_000_000
"""A file of a few kilobytes can unpack to gigabytes."""


class Fitted(NamedTuple):
    data: bytes
    media_type: str
    remark: str = ""
    """For the model, whose coordinates would otherwise be off."""


def fit_image(data: bytes, max_bytes: int) -> Fitted:
    """One that fits stays byte for byte. Raises `InvalidRequest` for one that cannot be read."""
    image, media_type = open_image(data)
    if image.width * image.height > _MAX_PIXELS:
        raise InvalidRequest(f"the image has too many pixels ({image.width}x{image.height})")
    try:
        image.load()  # the API would refuse one whose pixels are damaged
        if max(image.size) <= MAX_SIDE_AMONG_MANY and len(data) <= max_bytes:
            return Fitted(data, media_type)
        return _shrunk(image, max_bytes, is_photo=media_type == "image/jpeg")
    except Exception:  # Pillow's decoders raise all sorts
        raise InvalidRequest(f"the image ({media_type}) is damaged or cut off") from None


def _shrunk(image: "PIL.Image.Image", max_bytes: int, is_photo: bool) -> Fitted:
    from PIL import ImageOps

    ImageOps.exif_transpose(image, in_place=True)  # the new file has no tag that says which way is up
    original = image.size
    if image.mode == "I;16":  # converting would clip it to white
        image = image.point(lambda value: value / 256)
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    side = min(MAX_SIDE_AMONG_MANY, max(original))
    # PNG keeps text sharp. Failing that, WebP is small and keeps transparency.
    for kind in ["jpeg" if is_photo else "png", *["webp"] * 20]:
        image.thumbnail((side, side))
        image.save(file := io.BytesIO(), kind)
        if file.tell() <= max_bytes:
            break
        side = side * 2 // 3 if kind == "webp" else side
    remark = "[The image above was scaled down from {}x{} to {}x{} pixels.]".format(*original, *image.size)
    return Fitted(file.getvalue(), f"image/{kind}", remark if image.size != original else "")
