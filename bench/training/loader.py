"""Training batches. Each depends only on (seed, epoch, index), so workers and resuming change nothing."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from bench.core.dataset import Boxes, Sample
from bench.core.model import Preprocessing, Targets
from bench.imaging.batching import Prepared, Preprocessor
from bench.imaging.decode import resize, scaled_size
from bench.training.augment import Augmenter, Picture, mosaic
from bench.training.balance import drawn

_GROWING_SHARE = 0.7  # of the epochs; the rest run at full size
_MOSAIC_SHARE = 0.8  # of the epochs; the last ones see whole fields, as the test will
_SMALLEST_SIDE = 64
_HELD_BYTES = 300 * 2**20  # of prepared pictures, that a process keeps in memory

# Images and labels; and, where a source leaves a class unlabelled, which classes each image has labels for.
Batch = tuple[torch.Tensor, Targets | torch.Tensor] | tuple[torch.Tensor, Targets, torch.Tensor]


class BatchKey(NamedTuple):
    epoch: int
    items: list[Any]  # what the plan drew: images' indices, or spots on them
    long_side: int
    mosaic: bool
    number: int = 0  # within its epoch, so that an image which recurs there is augmented anew


class BatchPlan:
    """Shuffles, and puts images of like shape together so that little is spent on padding."""

    steps: int | None = None  # in an epoch, where that is not to follow from the data

    def __init__(
        self, samples: Sequence[Sample], batch_size: int, seed: int, fill_up: bool, shares: np.ndarray | None = None
    ) -> None:
        """`shares` say how often each image is drawn; with none, each is once an epoch."""
        self.shapes = np.array([round(4 * math.log2(sample.size[0] / sample.size[1])) for sample in samples])
        self.batch_size, self.seed, self.fill_up, self.shares = batch_size, seed, fill_up, shares

    def __len__(self) -> int:
        return self.steps or math.ceil(len(self.shapes) / self.batch_size)

    def batches(self, epoch: int) -> Iterator[list[Any]]:
        rng = np.random.default_rng([self.seed, epoch])
        order = rng.permutation(len(self.shapes))
        if self.shares is not None:
            order = drawn(self.shares, len(self) * self.batch_size, rng)
        elif self.fill_up:  # a short last batch would give BatchNorm poor statistics
            passes = [order, *(rng.permutation(order) for _ in range(len(self) * self.batch_size // len(order)))]
            order = np.concatenate(passes)[: len(self) * self.batch_size]
        order = order[np.argsort(self.shapes[order], kind="stable")]
        for start in rng.permutation(len(self)) * self.batch_size:
            yield order[start : start + self.batch_size].tolist()


def growing_sides(image_size: int, start_scale: float, epochs: int) -> list[int]:
    """The long side in each epoch. Early epochs learn as much from small images, in a fraction of the time."""
    growing = int(_GROWING_SHARE * epochs)
    scales = np.linspace(start_scale, 1, growing, endpoint=False)
    sides = [min(image_size, max(_SMALLEST_SIDE, 32 * round(scale * image_size / 32))) for scale in scales]
    return sides + [image_size] * (epochs - growing)


class Batches(Dataset[Batch]):
    classes: Sequence[str] = ()  # given where some samples leave some of them unlabelled

    def __init__(self, samples: Sequence[Sample], settings: Preprocessing, augmenter: Augmenter, seed: int) -> None:
        self.samples, self.augmenter, self.seed, self.detail = samples, augmenter, seed, augmenter.settings.detail
        self.has_boxes = isinstance(samples[0].labels, Boxes)
        detailed = msgspec.structs.replace(settings, image_size=settings.image_size * self.detail)
        self.preprocessor = Preprocessor(detailed, "detection" if self.has_boxes else "classification")
        self.preprocessor.fill(sample.image for sample in samples)
        self._held: dict[int, Prepared] = {}
        self._of_source = defaultdict(list)
        for index, sample in enumerate(samples):
            self._of_source[sample.source].append(index)

    def __getitem__(self, key: BatchKey) -> Batch:
        pictures = [self._augmented(item, key) for item in key.items]
        images = torch.from_numpy(self.preprocessor.stacked([pixels for pixels, _ in pictures]))
        if not self.has_boxes:
            return images, torch.tensor([self.samples[index].label for index in key.items])
        length = max(1, *(len(cells) for _, cells in pictures))
        boxes = np.zeros((len(pictures), length, 4), np.float32)
        classes = np.full((len(pictures), length), -1)
        for row, (_, cells) in enumerate(pictures):
            boxes[row, : len(cells)], classes[row, : len(cells)] = cells.xyxy, cells.classes
        targets = Targets(torch.from_numpy(boxes), torch.from_numpy(classes))
        if not self.classes:
            return images, targets
        labelled = [[name not in self.sample_of(item).unlabelled for name in self.classes] for item in key.items]
        return images, targets, torch.tensor(labelled)

    def sample_of(self, item: Any) -> Sample:
        return self.samples[item]

    def of_source_of(self, index: int) -> list[int]:
        """Images that may share a picture with this one, as they are labelled alike."""
        return self._of_source[self.samples[index].source]

    def picture(self, index: Any, key: BatchKey) -> tuple[Picture, np.random.Generator]:
        """Before augmentation, and the random stream to go on with."""
        rng = np.random.default_rng([self.seed, key.epoch, index, 1, key.number])
        picture = self._whole(index, key.long_side)
        if self.has_boxes and key.mosaic and rng.random() < self.augmenter.settings.mosaic:
            others = [self._whole(other, key.long_side) for other in rng.choice(self.of_source_of(index), 3)]
            picture = mosaic([picture, *others], rng)
        return picture, rng

    def _augmented(self, item: Any, key: BatchKey) -> Picture:
        picture, rng = self.picture(item, key)
        pixels, cells = self.augmenter(*picture, rng)
        pixels = resize(pixels, (pixels.shape[1] // self.detail, pixels.shape[0] // self.detail))
        cells = replace(cells, xyxy=cells.xyxy / self.detail)
        return pixels, cells[(cells.xyxy[:, 2:] - cells.xyxy[:, :2] > 0.01).all(axis=1)]

    def prepared(self, index: int) -> Prepared:
        picture = self._held.get(index) or self.preprocessor.of_file(self.samples[index].image)
        if len(self._held) * picture.pixels.nbytes < _HELD_BYTES:
            self._held[index] = picture
        return picture

    def _whole(self, index: int, long_side: int) -> Picture:
        sample = self.samples[index]
        pixels, region, _ = self.prepared(index)
        side = round(long_side * max(pixels.shape[:2]) / self.preprocessor.settings.image_size)
        shape = (region[2] - region[0], region[3] - region[1])
        width, height = scaled_size((1, 1) if self.preprocessor.settings.frames_cell else shape, side)
        picture = Prepared(resize(pixels, (width * self.detail, height * self.detail)), region)
        cells = sample.boxes.cells if self.has_boxes else Boxes.of()
        xyxy = np.clip((cells.xyxy - picture.origin) * picture.scale, 0, picture.pixels.shape[1::-1] * 2)
        return picture.pixels, Boxes.of(xyxy, cells.classes)


class Epochs:
    """What Lightning iterates over. One stream runs through all epochs, so workers never wait for the next to begin."""

    def __init__(
        self, batches: Batches, plan: BatchPlan, long_sides: Sequence[int], workers: int, pinned: bool
    ) -> None:
        self.batches, self.plan, self.long_sides, self.workers, self.pinned = batches, plan, long_sides, workers, pinned
        self.epoch, self.share = 0, slice(None)  # set by the loop; the share of each batch is this process's
        self._stream: Iterator[Batch] | None = None
        self._position = 0

    def __len__(self) -> int:
        return len(self.plan)

    def __iter__(self) -> Iterator[Batch]:
        if self._stream is None or self._position != self.epoch * len(self):
            self._position = self.epoch * len(self)
            loader = DataLoader(
                self.batches,
                batch_size=None,
                sampler=self._keys(self.epoch),
                num_workers=self.workers,
                pin_memory=self.pinned,
                multiprocessing_context="fork" if self.workers and sys.platform == "linux" else None,
                generator=torch.Generator(),  # else starting would draw from the model's random stream
            )
            self._stream = iter(loader)
        for batch in islice(self._stream, len(self)):
            self._position += 1
            yield batch

    def restart(self) -> None:
        """Drops what was loaded ahead, and ends the workers."""
        self._stream = None

    def _keys(self, first: int) -> Iterator[BatchKey]:
        for epoch in range(first, len(self.long_sides)):
            with_mosaic = epoch < _MOSAIC_SHARE * len(self.long_sides)
            for number, items in enumerate(self.plan.batches(epoch)):
                yield BatchKey(epoch, items[self.share], self.long_sides[epoch], with_mosaic, number)
