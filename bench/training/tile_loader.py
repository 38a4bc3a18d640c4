"""Training on tiles of large images, balanced between cells, hard negatives and background."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bench.core.dataset import Boxes, Sample
from bench.core.geometry import centres, contains
from bench.core.model import Preprocessing
from bench.core.predictions import Detections, Predictions
from bench.imaging.decode import resize
from bench.imaging.stain import measure
from bench.inference.predictor import Predictor
from bench.training.augment import Augmenter, Picture, cut_boxes
from bench.training.balance import balanced_shares, class_repeats, drawn
from bench.training.loader import Batches, BatchKey, BatchPlan
from bench.training.settings import TileSettings

_OFF_CENTRE = 0.4  # of the tile's side, at most, for the thing that it is drawn around
_FALSE_PER_CELL = 3
_MINED_PER_TRAINED_PIXEL = 6  # how much is searched for false alarms, against one epoch's tiles


class Spot(NamedTuple):
    image: int
    x: float  # in original pixels
    y: float
    number: int  # within its epoch


class TilePlan(BatchPlan):
    def __init__(
        self, samples: Sequence[Sample], settings: TileSettings, batch_size: int, seed: int, by_class: bool = True
    ) -> None:
        super().__init__(samples, batch_size, seed, fill_up=True)
        self.samples, self.settings = samples, settings
        self.cells = _points([centres(sample.boxes.cells.xyxy) for sample in samples])
        listed = [sample.hard_negatives if settings.hard_negatives else None for sample in samples]
        self.listed = _points([centres(np.empty((0, 4)) if boxes is None else boxes) for boxes in listed])
        self.mined = np.empty((0, 3))
        self.cell_shares = balanced_shares([samples[int(image)] for image in self.cells[:, 0]])
        if by_class:
            labels = np.concatenate([sample.class_indices for sample in samples])
            self.cell_shares *= class_repeats(labels, self.cell_shares)
            self.cell_shares /= self.cell_shares.sum()

    def __len__(self) -> int:
        return self.steps or math.ceil(self.settings.per_cell * len(self.cells) / self.batch_size)

    def batches(self, epoch: int) -> Iterator[list[Spot]]:
        rng, count = np.random.default_rng([self.seed, epoch]), len(self) * self.batch_size
        hard = np.vstack([self.listed, self.mined])
        on_cells = drawn(self.cell_shares, round(self.settings.cell_share * count), rng)
        on_hard = np.resize(rng.permutation(len(hard)), int(self.settings.hard_share * count) if len(hard) else 0)
        sizes = np.array([sample.size for sample in self.samples], float)
        areas = sizes.prod(axis=1)
        images = rng.choice(len(sizes), max(0, count - len(on_cells) - len(on_hard)), p=areas / areas.sum())
        anywhere = np.column_stack([images, rng.random((len(images), 2)) * sizes[images]])
        rows = rng.permutation(np.vstack([self.cells[on_cells], hard[on_hard], anywhere]))[:count].tolist()
        spots = [Spot(int(image), x, y, number) for number, (image, x, y) in enumerate(rows)]
        return (spots[start : start + self.batch_size] for start in range(0, count, self.batch_size))

    def mines_before(self, epoch: int, epochs: int) -> bool:
        due = [round(share * epochs) for share in self.settings.mine_at]
        return epoch > 0 and self.settings.hard_share > 0 and epoch in due

    def mine(self, predictor: Predictor, epoch: int) -> None:
        """The model's worst false alarms on training images join the hard negatives."""
        tiling = predictor.spec.preprocessing.tiling
        assert tiling
        budget = _MINED_PER_TRAINED_PIXEL * len(self) * self.batch_size * self.settings.side**2
        order = np.random.default_rng([self.seed, epoch, 2]).permutation(len(self.samples))
        pixels = [math.prod(sample.size) * ((sample.image.mpp or 0) / tiling.mpp) ** 2 for sample in self.samples]
        searched = order[: 1 + np.searchsorted(np.cumsum(np.array(pixels)[order]), budget)].tolist()
        samples = [self.samples[at] for at in searched]
        wrong = false_alarms(predictor.predict(samples), samples)
        points = _points([centres(found.xyxy) for found in wrong])
        points[:, 0] = np.array(searched)[points[:, 0].astype(int)]
        wanted = _FALSE_PER_CELL * sum(len(self.samples[at].boxes) for at in searched)
        self.mined = points[np.argsort(-Detections.joined(wrong).scores, kind="stable")[:wanted]]


def false_alarms(predictions: Predictions, samples: Sequence[Sample]) -> list[Detections]:
    """Each image's detections that have their centre in no labelled box."""
    wrong = []
    for sample, found in zip(samples, predictions.detections([sample.id for sample in samples]), strict=True):
        wrong.append(found.where(~np.any(contains(sample.boxes.xyxy, centres(found.xyxy)[:, None]), axis=1)))
    return wrong


def _points(per_image: Sequence[np.ndarray]) -> np.ndarray:
    """Rows of image, x and y."""
    images = np.repeat(np.arange(len(per_image)), list(map(len, per_image)))
    return np.column_stack([images, np.vstack(per_image)])


class TileBatches(Batches):
    """A key's long side is the tile's: early epochs see less around each cell, at the same resolution."""

    def __init__(
        self, samples: Sequence[Sample], settings: Preprocessing, augmenter: Augmenter, seed: int, zoom: float
    ) -> None:
        super().__init__(samples, settings, augmenter, seed)
        self.zoom = zoom
        self.stains = [measure(self.preprocessor.cache[sample.image]) if settings.stain else None for sample in samples]

    def sample_of(self, spot: Spot) -> Sample:
        return self.samples[spot.image]

    def picture(self, spot: Spot, key: BatchKey) -> tuple[Picture, np.random.Generator]:
        rng, sample = np.random.default_rng([self.seed, key.epoch, spot.number, 1]), self.samples[spot.image]
        whole = self.preprocessor.cache[sample.image]
        size, zoom = np.array(whole.shape[1::-1]), math.exp(rng.uniform(-self.zoom, self.zoom))
        scale, side = size / sample.size, np.minimum(round(key.long_side / zoom), size)
        middle = scale * (spot.x, spot.y) + rng.uniform(-_OFF_CENTRE, _OFF_CENTRE, 2) * side
        start = np.clip(middle - side / 2, 0, size - side).astype(int)
        pixels = np.array(whole[start[1] : start[1] + side[1], start[0] : start[0] + side[0]])
        cells = sample.boxes.cells
        cells = cut_boxes(Boxes.of(cells.xyxy * np.tile(scale, 2), cells.classes), start, side)
        shown = np.where(side < size, key.long_side, np.minimum(key.long_side, (side * zoom).round())).astype(int)
        shown = np.maximum(shown, 1) * self.detail
        pixels = resize(self.preprocessor.normalised(pixels, self.stains[spot.image]), (int(shown[0]), int(shown[1])))
        return (pixels, Boxes.of(cells.xyxy * np.tile(shown / side, 2), cells.classes)), rng
