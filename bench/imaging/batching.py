"""Pictures to a model's input. Padding goes right and below, so that coordinates stay as they are."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bench.core.dataset import ImageRef, Task
from bench.core.geometry import middle_of, region_size
from bench.core.model import Preprocessing
from bench.imaging.cache import ImageCache
from bench.imaging.decode import Region, resize, scaled_size
from bench.imaging.eyepiece import field_of_view, field_region
from bench.imaging.framing import DETAIL, framed
from bench.imaging.photo import Photo
from bench.imaging.stain import Measured, normalise

PAD_COLOUR = 114  # what YOLO's COCO weights were trained with
_CELL_DETAIL = 1.3  # a square around a box needs little more framing


class Prepared(NamedTuple):
    pixels: np.ndarray
    region: Region  # what they show, in the image's own pixels
    inside: np.ndarray | None = None  # which of them lie in an eyepiece's field of view

    @property
    def scale(self) -> np.ndarray:
        """From the image's pixels to these, for the four coordinates of a box."""
        width, height = region_size(self.region)
        return np.tile([self.pixels.shape[1] / width, self.pixels.shape[0] / height], 2)

    @property
    def origin(self) -> np.ndarray:
        return np.tile(self.region[:2], 2)


def filled_share(field: Region, aspect: float) -> float:
    """How much of a frame's long side a field takes up, once it is fitted into a frame of this aspect."""
    width, height = region_size(field)
    return min(1.0, max(width, height) / min(width, height) / aspect)


class Preprocessor:
    """The one way from a file to the pixels that a model sees, in training and afterwards."""

    def __init__(self, settings: Preprocessing, task: Task) -> None:
        self.settings, self.task = settings, task
        mpp = settings.tiling.mpp if settings.tiling else None
        self.cache = ImageCache(settings.image_size, mpp, settings.frames_cell)
        self._fields: dict[ImageRef, Region | None] = {}

    def fill(self, refs: Iterable[ImageRef]) -> None:
        """Decodes what the cache lacks, on all cores."""
        refs = list(map(self._cropped, refs))
        self.cache.fill(refs)
        fields = [replace(ref, region=field) for ref in refs if (field := self._field_of(ref))]
        self.cache.fill(fields)

    def of_file(self, ref: ImageRef) -> Prepared:
        """By way of the disk cache."""
        ref = self._cropped(ref)
        if field := self._field_of(ref):
            return self._fitted(field, self.cache[replace(ref, region=field)])
        return self.prepare(self.cache[ref], (0, 0, *region_size(ref.extent)))

    def of_photo(self, photo: Photo) -> Prepared:
        side = self.settings.image_size
        if self.settings.frames_cell:
            return self.prepare(framed(self._view(photo, round(DETAIL * side)), side), (0, 0, *photo.size))
        pixels = self._view(photo, side)
        if self.settings.field_aspect and (field := field_region(pixels, photo.size)):
            return self._fitted(field, photo.crops([field], side)[0])
        return self.prepare(pixels, (0, 0, *photo.size))

    def of_cells(self, photo: Photo, regions: Sequence[Region]) -> list[np.ndarray]:
        """For a classifier, from squares around a detector's boxes."""
        side = self.settings.image_size
        regions = [middle_of(region, self.settings.centre_crop) for region in regions]
        if not self.settings.frames_cell:
            return [self.normalised(crop) for crop in photo.crops(regions, side)]
        return [self.normalised(framed(crop, side)) for crop in photo.crops(regions, round(_CELL_DETAIL * side))]

    def prepare(self, pixels: np.ndarray, region: Region) -> Prepared:
        """A whole image, before any tile is cut from it."""
        pixels, inside = field_of_view(pixels) if self.task == "detection" else (pixels, None)
        return Prepared(self.normalised(pixels), region, inside)

    def normalised(self, pixels: np.ndarray, of_whole: Measured | None = None) -> np.ndarray:
        """For a part of an image or slide, `of_whole` is the stain of all of it."""
        return normalise(pixels, self.settings.stain, of_whole) if self.settings.stain else pixels

    def _cropped(self, ref: ImageRef) -> ImageRef:
        share = self.settings.centre_crop
        return replace(ref, region=middle_of(ref.extent, share)) if share < 1 else ref

    def _view(self, photo: Photo, long_side: int) -> np.ndarray:
        if self.settings.centre_crop == 1:
            return photo.view(long_side)
        return photo.crops([middle_of((0, 0, *photo.size), self.settings.centre_crop)], long_side)[0]

    def _field_of(self, ref: ImageRef) -> Region | None:
        if not self.settings.field_aspect:
            return None
        if ref not in self._fields:
            self._fields[ref] = field_region(self.cache[ref], ref.size)
        return self._fields[ref]

    def _fitted(self, field: Region, pixels: np.ndarray) -> Prepared:
        """Cells then have the same size, however much surround the photo has."""
        assert self.settings.field_aspect
        side = round(self.settings.image_size * filled_share(field, self.settings.field_aspect))
        return self.prepare(resize(pixels, scaled_size((pixels.shape[1], pixels.shape[0]), side)), field)

    def input_size(self, original: tuple[int, int]) -> tuple[int, int]:
        return self.padded(scaled_size((1, 1) if self.settings.frames_cell else original, self.settings.image_size))

    def padded(self, size: tuple[int, ...]) -> tuple[int, int]:
        return self.settings.padded(size[0]), self.settings.padded(size[1])

    def stacked(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        """One batch, padded to hold the widest and the tallest of them."""
        largest = max(pixels.shape[1] for pixels in pictures), max(len(pixels) for pixels in pictures)
        width, height = self.padded(largest)
        batch = np.full((len(pictures), height, width, 3), PAD_COLOUR, np.uint8)
        for slot, pixels in zip(batch, pictures, strict=True):
            slot[: pixels.shape[0], : pixels.shape[1]] = pixels
        return batch
