"""The sizes that follow from the data: of the images, the tiles, a batch and the whole training."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bench.core.dataset import Dataset, Sample
from bench.core.errors import UserError
from bench.core.geometry import long_sides
from bench.core.model import Tiling
from bench.imaging.batching import filled_share
from bench.imaging.cache import ImageCache
from bench.imaging.eyepiece import field_region
from bench.imaging.signature import THUMBNAIL
from bench.training.settings import TrainerSettings

_TYPICAL_CELL_PX, _SMALLEST_CLASS_PX, _TOO_SMALL_PX = 36, 18, 10
_USUAL_SIZES = (320, 1280)
_CLASSIFIER_SIZE, _FRAMED_SIZE = 160, 96
TILE_SIZE, FIELD_SIZE = 448, 256
_PIXELS_PER_BATCH = 8 * 640**2
_MOST_EPOCHS = 100


class Frames(NamedTuple):
    """What a detector sees of each training photo: all of it, or an eyepiece's field without its surround."""

    aspect: float
    long_sides: Sequence[float]  # in the photos' own pixels

    @staticmethod
    def of(samples: Sequence[Sample]) -> Frames:
        thumbnails = ImageCache(THUMBNAIL)
        thumbnails.fill(sample.image for sample in samples)
        fields = [field_region(thumbnails[sample.image], sample.size) for sample in samples]
        regions = [field or (0, 0, *sample.size) for field, sample in zip(fields, samples, strict=True)]
        sizes = [(x2 - x1, y2 - y1) for x1, y1, x2, y2 in regions]
        # A field is shown as large as it would be in a photo with no surround, where there are any to go by.
        plain = [size for size, field in zip(sizes, fields, strict=True) if not field]
        aspect = round(statistics.median(max(size) / min(size) for size in plain or sizes), 2)
        shares = [filled_share(field, aspect) if field else 1 for field in fields]
        return Frames(aspect, [max(size) / share for size, share in zip(sizes, shares, strict=True)])

    def cell_shares(self, samples: Sequence[Sample]) -> np.ndarray:
        """Each cell's width and height as shares of its frame's long side."""
        return np.concatenate(
            [cell_sizes(sample) / side for sample, side in zip(samples, self.long_sides, strict=True)]
        )


def cell_sizes(sample: Sample) -> np.ndarray:
    corners = sample.boxes.cells.xyxy
    return corners[:, 2:] - corners[:, :2]


def choose_detector_size(dataset: Dataset, frames: Frames, chosen: int | None) -> tuple[int, list[str]]:
    """By default, large enough for the cells, and no larger than the images. Also returns notes."""
    train = dataset.split("train")
    sides = np.sqrt(frames.cell_shares(train).prod(axis=1))
    classes = np.concatenate([sample.class_indices for sample in train])
    smallest = min(float(np.median(sides[classes == k])) for k in np.unique(classes))
    needed = max(_TYPICAL_CELL_PX / float(np.median(sides)), _SMALLEST_CLASS_PX / smallest, _USUAL_SIZES[0])
    fitting = 32 * max(2, math.ceil(min(needed, max(frames.long_sides)) / 32))
    size = chosen or min(fitting, _USUAL_SIZES[1])
    if smallest * size >= _TOO_SMALL_PX:
        return size, []
    better = max(fitting, 32 * math.ceil(_TOO_SMALL_PX / smallest / 32))
    return size, [
        f"At image_size={size}, the smallest class is about {smallest * size:.0f} px wide: too small to learn well. "
        f"Use image_size={better}."
    ]


def classifier_size(is_framed: bool, centre_crop: float) -> int:
    """A crop is shown about as finely as the whole image would be."""
    return _FRAMED_SIZE if is_framed else 32 * math.ceil(_CLASSIFIER_SIZE * centre_crop / 32)


def usual_cell_sizes(dataset: Dataset, commonest_size: int) -> tuple[float, ...]:
    """Of each class, where the commonest has this size. Each image's own cells of that class are its measure."""
    train = [sample.boxes.cells for sample in dataset.split("train")]
    commonest = np.bincount(np.concatenate([cells.classes for cells in train])).argmax()
    measured = [cells for cells in train if commonest in cells.classes]
    classes = np.concatenate([cells.classes for cells in measured])
    sizes = np.concatenate(
        [long_sides(cells.xyxy) / np.median(long_sides(cells.xyxy[cells.classes == commonest])) for cells in measured]
    )
    relative = [np.median(sizes[classes == k]) if k in classes else 1 for k in range(len(dataset.classes))]
    return tuple(round(float(commonest_size * size), 1) for size in relative)


def choose_tiling(train: Sequence[Sample], cells: np.ndarray, mpp: float, overlap: int | None, side: int) -> Tiling:
    """`cells` are the widths and heights at that resolution."""
    if overlap is None:
        overlap = min(side // 2, 16 * math.ceil(1.5 * np.percentile(cells.max(axis=1), 95) / 16))
    if 2 * overlap > side:
        raise UserError(f"tiles.overlap={overlap} is more than half of a tile of {side} px. Raise image_size.")
    return Tiling(mpp, overlap, round(float(np.median([sample.image.mpp or mpp for sample in train])), 4))


def choose_batch_size(chosen: int | None, image_size: int) -> int:
    """Memory follows the pixels in a batch, so large images come in fewer."""
    return chosen or int(np.clip(_PIXELS_PER_BATCH // image_size**2, 2, 8))


def choose_epochs(settings: TrainerSettings, steps_per_epoch: int) -> int:
    most = max(_MOST_EPOCHS, 6 * settings.min_epochs)
    return settings.max_epochs or max(settings.min_epochs, min(most, round(settings.steps / steps_per_epoch)))
