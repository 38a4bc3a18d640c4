"""A whole slide through OpenSlide. Coordinates are full-size pixels from the corner of its bounds, as in QuPath."""

import math
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
import openslide
from PIL import Image

from bench.core.errors import UserError
from bench.core.geometry import region_size
from bench.core.parallel import in_threads
from bench.imaging.decode import Region, resize, scaled_size
from bench.imaging.tiff import plausible_mpp, read_header
from bench.imaging.tiles import tile_grid

_MOST_READ_SIDE = 2048  # pixels of the file that are held at a time
_UNLIT, _GLASS, _LEAST_COLOUR = 35, 232, 12


def is_slide(path: Path) -> bool:
    return openslide.OpenSlide.detect_format(path) is not None


class Slide:
    def __init__(self, path: Path, mpp: float | None = None) -> None:
        self.path = path
        try:
            self._file = openslide.OpenSlide(path)
        except openslide.OpenSlideError as error:
            raise UserError(f"{path}: OpenSlide cannot read it ({error}). For a plain photo, use `predict`.") from error
        stated = self._file.properties
        self.series = stated.get("dicom.SeriesInstanceUID")  # the files of one DICOM slide share it
        self.digest = stated.get("openslide.quickhash-1")
        self._origin = [int(stated.get(f"openslide.bounds-{axis}", 0)) for axis in "xy"]
        width, height = self._file.dimensions
        self.size = int(stated.get("openslide.bounds-width", width)), int(stated.get("openslide.bounds-height", height))
        self._background = f"#{stated.get('openslide.background-color', 'FFFFFF')}"
        known = mpp or _described_mpp(path, stated) or plausible_mpp(float(stated.get("openslide.mpp-x", 0)))
        if not known:
            raise UserError(f"{path}: states no resolution. Give its µm per pixel with mpp=, as in mpp=0.25 for 40×.")
        self.mpp = known

    @property
    def coarsest_pixels(self) -> int:
        return math.prod(self._file.level_dimensions[-1])

    def read(self, region: Region, size: tuple[int, int]) -> np.ndarray:
        """A region at this size, from the coarsest level that has the detail."""
        x1, y1, x2, y2 = region
        level = self._file.get_best_level_for_downsample(1.01 * (x2 - x1) / size[0])
        shrink = self._file.level_downsamples[level]
        extent = max(1, round((x2 - x1) / shrink)), max(1, round((y2 - y1) / shrink))
        if max(extent) <= 2 * _MOST_READ_SIDE:
            return resize(self._read((x1, y1), level, extent), size)
        # A slide with no pyramid is read piece by piece.
        pixels = np.empty((size[1], size[0], 3), np.uint8)
        step = np.array([(x2 - x1) / size[0], (y2 - y1) / size[1]] * 2)
        pieces = [tile.region for tile in tile_grid(size, max(1, _MOST_READ_SIDE * size[0] // extent[0]), 0, False)]

        def fill(piece: Region) -> None:
            on_slide = (np.array(piece) * step + (x1, y1, x1, y1)).round().astype(int).tolist()
            pixels[piece[1] : piece[3], piece[0] : piece[2]] = self.read(tuple(on_slide), region_size(piece))

        list(in_threads(fill, pieces))
        return pixels

    def overview(self, long_side: int) -> np.ndarray:
        return self.read((0, 0, *self.size), scaled_size(self.size, min(long_side, max(self.size))))

    def square(self, x: float, y: float, microns: float, side: int) -> np.ndarray:
        """Around a point."""
        half = microns / self.mpp / 2
        return self.read((round(x - half), round(y - half), round(x + half), round(y + half)), (side, side))

    def _read(self, corner: tuple[int, int], level: int, extent: tuple[int, int]) -> np.ndarray:
        try:
            image = self._file.read_region((corner[0] + self._origin[0], corner[1] + self._origin[1]), level, extent)
        except openslide.OpenSlideError as error:
            raise UserError(f"{self.path}: is damaged near {corner} ({error}). Copy or scan it again.") from error
        if np.asarray(image.getchannel("A")).min() < 255:  # what was never scanned is transparent, and would be black
            image = Image.alpha_composite(Image.new("RGBA", image.size, self._background), image)
        return cv2.cvtColor(np.asarray(image), cv2.COLOR_RGBA2RGB)


def _described_mpp(path: Path, properties: Mapping[str, str]) -> float | None:
    """OpenSlide doesn't read ImageJ's and OME's metadata."""
    header = read_header(path) if properties.get("openslide.vendor") == "generic-tiff" else None
    return header.mpp if header else None


def stained(pixels: np.ndarray) -> np.ndarray:
    """Which pixels have a dye's colour: neither glass, nor grey dust, nor black."""
    red, green, blue = cv2.split(pixels)
    low, high = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    return (high - low >= _LEAST_COLOUR) & (low < _GLASS) & (high > _UNLIT)
