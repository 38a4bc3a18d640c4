"""Any image file to the same 8-bit RGB picture."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from bench.core.dataset import ImageRef
from bench.core.errors import UserError

MAX_PIXELS = 250_000_000  # above a 200-megapixel phone photo
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_QUARTER_TURNS = (5, 6, 7, 8)

Image.MAX_IMAGE_PIXELS = None  # MAX_PIXELS applies in its place


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UserError(f"{path}: {image.width}×{image.height} is past the limit of 250 megapixels. Tile it.")
            yield image
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        cause = "not an image" if isinstance(error, Image.UnidentifiedImageError) else error
        cause = getattr(error, "strerror", None) or cause
        raise UserError(f"{path}: cannot be read as an image ({cause}). Replace or remove it.") from error


def _size(image: Image.Image, shown: bool) -> tuple[int, int]:
    # Asking a PNG with no EXIF in its header would decode it; a TIFF's size is already the shown one.
    turned = shown and "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
    return (image.height, image.width) if turned else image.size


def image_size(path: Path, shown: bool = True) -> tuple[int, int]:
    """Width and height, from the header alone."""
    with _opened(path) as image:
        return _size(image, shown)


def scaled_size(size: tuple[int, int], long_side: int) -> tuple[int, int]:
    scale = long_side / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if size == pixels.shape[1::-1]:
        return pixels
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_LINEAR)


def decode(refs: list[ImageRef], long_side: int) -> list[np.ndarray]:
    """Regions of one file, each with this long side. A JPEG is decoded once, and no larger than they need."""
    width, height = refs[0].size
    regions = [ref.region or (0, 0, width, height) for ref in refs]
    sizes = [(x2 - x1, y2 - y1) for x1, y1, x2, y2 in regions]
    whole = _decode_file(refs[0], min(1.0, long_side / min(max(size) for size in sizes)))
    sx, sy = whole.shape[1] / width, whole.shape[0] / height
    return [
        resize(
            whole[int(y1 * sy) : math.ceil(y2 * sy), int(x1 * sx) : math.ceil(x2 * sx)], scaled_size(size, long_side)
        )
        for (x1, y1, x2, y2), size in zip(regions, sizes, strict=True)
    ]


def _decode_file(ref: ImageRef, scale: float) -> np.ndarray:
    with _opened(ref.path) as image:
        _check_size(ref, _size(image, ref.shown))
        image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
        if ref.shown and "exif" in image.info:
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            return np.repeat(_to_bytes(np.asarray(image))[..., None], 3, axis=2)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _to_bytes(grey: np.ndarray) -> np.ndarray:
    """Cameras store 10, 12 or 14 bits in 16; a bright-field background is near white, which tells how many."""
    white = next((top for top in (1, 255, 1023, 4095, 16383) if grey.max() <= top), 65535)
    return np.rint(np.clip(grey / white, 0, 1) * 255).astype(np.uint8)


def _check_size(ref: ImageRef, actual: tuple[int, int]) -> None:
    if actual == ref.size:
        return
    fix = "Correct the size in the labels, or use the image that was labelled."
    if actual == ref.size[::-1]:
        other = "stored" if ref.shown else "shown"
        fix = f"If the photos were labelled as {other}, and carry an EXIF rotation, set dataset.orientation={other}."
    raise UserError(f"{ref.path}: is {actual[0]}×{actual[1]}, but its labels say {ref.size[0]}×{ref.size[1]}. {fix}")
