"""Any image file to the same 8-bit RGB picture."""

import io
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import cv2
import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from bench.core.dataset import ImageRef
from bench.core.errors import UserError
from bench.core.geometry import region_size
from bench.imaging import tiff

MAX_PIXELS = 250_000_000  # above a 200-megapixel phone photo
_LARGE_PIXELS, _HUGE_PIXELS = 500_000, 64_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "HEIF", "GIF", "AVIF", "TIFF")
_WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)

Image.MAX_IMAGE_PIXELS = None  # MAX_PIXELS applies in its place
pi_heif.register_heif_opener()
_one_huge_image_at_a_time = threading.Lock()

Region = tuple[int, int, int, int]


class TooLargeError(UserError):
    """An image past the limit on pixels, or on memory."""


def describe(path: Path, content: bytes | None = None, shown: bool = True) -> ImageRef:
    """The size, and a TIFF's resolution, from the header alone."""
    with _explained(path):
        if header := tiff.read_header(path, content):
            size, pictures, mpp = header.size, header.pictures, header.mpp
        else:
            with _open(path, content) as image:
                size, mpp = _size(image, shown), None
                # A phone's JPEG may carry a depth or gain map, which is no second picture.
                pictures = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    if math.prod(size) > MAX_PIXELS:
        raise TooLargeError(
            f"{path}: {size[0]}×{size[1]} is past the limit of 250 megapixels. Tile it, or use `slide`."
        )
    if pictures > 1:
        raise UserError(
            f"{path}: holds {pictures} pictures as pages or frames. Save each field as an RGB file of its own."
        )
    return ImageRef(path, size, shown=shown, mpp=mpp)


def decode(refs: list[ImageRef], long_side: int) -> list[np.ndarray]:
    """Regions of one file, each with this long side. A JPEG is decoded once, and no larger than they need."""
    regions = [ref.extent for ref in refs]
    return cut(decode_file(refs[0], scale_for(regions, long_side)), refs[0].size, regions, long_side)


def decode_file(ref: ImageRef, scale: float, content: bytes | None = None) -> np.ndarray:
    """At `scale` of its size, or larger."""
    _check_size(ref, describe(ref.path, content, ref.shown).size)
    huge = math.prod(ref.size) > _HUGE_PIXELS
    with _one_huge_image_at_a_time if huge else nullcontext(), _explained(ref.path):
        if _is_deep(ref.path, content):
            return _decode_deep(ref, content)
        with _open(ref.path, content) as image:
            wanted = math.ceil(image.width * scale), math.ceil(image.height * scale)
            image.draft(None, wanted)
            factor = image.width // wanted[0]
            if ref.shown and "exif" in image.info:
                ImageOps.exif_transpose(image, in_place=True)
            rgb = image if image.mode == "RGB" else image.convert("RGB")
            return np.asarray(rgb.reduce(factor) if huge and factor > 1 else rgb)


def scaled_size(size: tuple[int, int], long_side: int) -> tuple[int, int]:
    scale = long_side / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def side_at(ref: ImageRef, mpp: float) -> int:
    """The image's long side at this resolution."""
    if not ref.mpp:
        raise UserError(f"{ref.path}: has no known resolution, which tiles need. Give its µm per pixel: dataset.mpp=…")
    if ref.size[0] * ref.size[1] * (ref.mpp / mpp) ** 2 > MAX_PIXELS:
        raise TooLargeError(f"{ref.path}: going from {ref.mpp:g} to {mpp:g} µm per pixel passes 250 megapixels.")
    return max(1, round(max(ref.size) * ref.mpp / mpp))


def resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if size == pixels.shape[1::-1]:
        return pixels
    if size[0] >= pixels.shape[1]:
        return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)
    is_large = _LARGE_PIXELS < pixels.shape[0] * pixels.shape[1] < _HUGE_PIXELS  # a huge one has no room for a copy
    if is_large and pixels.shape[1] > 1.5 * size[0]:
        return _shrunk_by_halves(pixels, size)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _shrunk_by_halves(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """OpenCV averages several times faster where it halves exactly, so a linear step first makes that possible."""
    halvings = max(1, int(math.log2(pixels.shape[1] / size[0])))
    pixels = cv2.resize(pixels, (size[0] << halvings, size[1] << halvings), interpolation=cv2.INTER_LINEAR)
    for _ in range(halvings):
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return pixels


def scale_for(regions: Sequence[Region], long_side: int) -> float:
    return min(1.0, long_side / min(max(region_size(region)) for region in regions))


def cut(whole: np.ndarray, size: tuple[int, int], regions: Sequence[Region], long_side: int) -> list[np.ndarray]:
    """`whole` may be a reduced copy of the image of this size, in whose pixels the regions are."""
    sx, sy = whole.shape[1] / size[0], whole.shape[0] / size[1]
    return [
        resize(
            whole[int(y1 * sy) : math.ceil(y2 * sy), int(x1 * sx) : math.ceil(x2 * sx)],
            scaled_size((x2 - x1, y2 - y1), long_side),
        )
        for x1, y1, x2, y2 in regions
    ]


def _open(path: Path, content: bytes | None) -> Image.Image:
    return Image.open(path if content is None else io.BytesIO(content), formats=_FORMATS)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, cv2.error) as error:
        raise TooLargeError(f"{path}: is too large for the free memory. Shrink it, or free some memory.") from error
    except Image.UnidentifiedImageError as error:
        formats = "JPEG, HEIC, PNG, TIFF, BMP, WebP, AVIF or GIF"
        raise UserError(f"{path}: is not an image in {formats}. Convert, replace or remove it.") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or str(error).strip()
        raise UserError(f"{path}: cannot be read as an image ({cause}). Replace or remove it.") from error


def _size(image: Image.Image, shown: bool) -> tuple[int, int]:
    # Asking a PNG with no EXIF in its header would decode it.
    turned = shown and "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in tiff.QUARTER_TURNS
    return (image.height, image.width) if turned else image.size


def _is_deep(path: Path, content: bytes | None) -> bool:
    """Whether it has over 8 bits a channel, of which Pillow would keep only the top ones."""
    if header := tiff.read_header(path, content):
        return header.bits > 8
    with _open(path, content) as image:
        return isinstance(image, PngImagePlugin.PngImageFile) and ";16" in str(image.tile[0].args)


def _decode_deep(ref: ImageRef, content: bytes | None) -> np.ndarray:
    """Cameras store 10, 12 or 14 bits in 16; a bright-field background is near white, which tells how many."""
    content = content or ref.path.read_bytes()
    values = tiff.read_values(content)
    if values is None:
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB | (0 if ref.shown else cv2.IMREAD_IGNORE_ORIENTATION)
        values = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if values is None:
        raise ValueError("it is damaged, or packs its samples in an unusual way")
    brightest = np.nanpercentile(values[::4, ::4], 99.9)  # a hot pixel doesn't decide
    slack = 1.5 if values.dtype.kind == "f" else 1  # flat-field correction leaves some values above white
    white = next((level for level in _WHITE_LEVELS if brightest <= level * slack), brightest)
    pixels = np.rint(np.clip(np.nan_to_num(values) * np.float32(255 / white), 0, 255)).astype(np.uint8)
    return np.repeat(pixels[..., None], 3, axis=2) if pixels.ndim == 2 else pixels


def _check_size(ref: ImageRef, actual: tuple[int, int]) -> None:
    if actual == ref.size:
        return
    fix = "Correct the size in the labels, or use the image that was labelled."
    if actual == ref.size[::-1]:
        other = "stored" if ref.shown else "shown"
        fix = f"If the photos were labelled as {other}, and carry an EXIF rotation, set dataset.orientation={other}."
    raise UserError(f"{ref.path}: is {actual[0]}×{actual[1]}, but its labels say {ref.size[0]}×{ref.size[1]}. {fix}")
