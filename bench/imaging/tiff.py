"""What microscope software puts in a TIFF: further pages, deep samples, and a resolution in one of three places."""

import html
import io
import logging
import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MICRONS_PER_TAG_UNIT = {2: 25_400, 3: 10_000}  # inch and centimetre
_MICRONS_PER_NAMED_UNIT = {"nm": 1e-3, "um": 1, "µm": 1, "μm": 1, "\\u00b5m": 1, "micron": 1, "microns": 1, "mm": 1e3}
_COARSEST_MPP = 10  # beyond this, the tag is a screen's or a printer's
_PREVIEW_SHARE = 0.3  # of the first page's area; a smaller page is a thumbnail or a pyramid's level
QUARTER_TURNS = (5, 6, 7, 8)  # values of the orientation tag, which EXIF shares


class TiffHeader(NamedTuple):
    size: tuple[int, int]  # as shown
    bits: int
    pictures: int
    mpp: float | None


def plausible_mpp(mpp: float) -> float | None:
    return mpp if 0 < mpp < _COARSEST_MPP else None


def read_header(path: Path, content: bytes | None = None) -> TiffHeader | None:
    """None if it is no TIFF."""
    with path.open("rb") if content is None else io.BytesIO(content) as file:
        if file.read(4) not in _MAGIC:
            return None
        file.seek(0)
        try:
            with _opened(file) as tiff:
                first = tiff.pages.first
                size = first.imagewidth, first.imagelength
                turned = first.tags.valueof("Orientation") in QUARTER_TURNS
                return TiffHeader(size[::-1] if turned else size, first.bitspersample, _pictures(tiff), _mpp(tiff))
        except (IndexError, KeyError, TypeError, struct.error) as error:
            raise ValueError("its TIFF header is damaged") from error


def read_values(content: bytes) -> np.ndarray | None:
    """Grey or RGB samples that OpenCV would misread: stored colour by colour, or as floats. Else None."""
    if content[:4] not in _MAGIC:
        return None
    with _opened(io.BytesIO(content)) as tiff:
        page = tiff.pages.first
        by_colour = page.axes == "SYX"
        if page.dtype == np.uint16 and not by_colour:
            return None
        values = np.moveaxis(page.asarray(), 0, -1) if by_colour else page.asarray()
        return values[..., :3] if page.samplesperpixel >= 3 else np.atleast_3d(values)[..., 0]


def _opened(file: Any) -> Any:
    import tifffile  # most photos are no TIFFs

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    return tifffile.TiffFile(file)


def _pictures(tiff: Any) -> int:
    first = tiff.pages.first
    least_area = _PREVIEW_SHARE * first.imagewidth * first.imagelength
    pages = sum(page.shaped[2] * page.shaped[3] > least_area for page in tiff.pages)
    # ImageJ lists only the first page of a large stack.
    return max(pages, first.imagedepth, (tiff.imagej_metadata or {}).get("images", 1))


def _mpp(tiff: Any) -> float | None:
    if stated := re.search(r'PhysicalSizeX="([\d.eE+-]+)"', tiff.ome_metadata or ""):
        unit = re.search(r'PhysicalSizeXUnit="([^"]+)"', tiff.ome_metadata)
        name = html.unescape(unit[1]) if unit else "µm"
        return plausible_mpp(float(stated[1]) * _MICRONS_PER_NAMED_UNIT.get(name, 0))
    tags = tiff.pages.first.tags
    pixels, units = tags.valueof("XResolution", (0, 1))
    imagej_unit = str((tiff.imagej_metadata or {}).get("unit")).lower()
    tag_unit = tags.valueof("ResolutionUnit", 2)
    microns = _MICRONS_PER_NAMED_UNIT.get(imagej_unit) or _MICRONS_PER_TAG_UNIT.get(tag_unit, 0)
    return plausible_mpp(microns * units / pixels) if pixels else None
