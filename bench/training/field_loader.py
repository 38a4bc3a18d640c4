"""Training a detector that finds the scale itself: on fields laid together from several images, at any scale."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from bench.core.dataset import Boxes, Sample
from bench.core.geometry import magnification
from bench.core.model import Preprocessing, Tiling
from bench.imaging.batching import PAD_COLOUR
from bench.imaging.decode import resize
from bench.training.augment import Augmenter, Picture, cut_boxes
from bench.training.loader import Batches, BatchKey

_STORED_ZOOM = 1.8
_USUAL_ZOOMS, _ALL_ZOOMS = (0.75, 1.35), (0.35, 3.2)
_USUAL_SHARE = 0.65  # of the fields; the others teach what the probes for the scale will see


class FieldBatches(Batches):
    """Small images alone would teach it to expect an edge near every cell, which a large photo doesn't have."""

    def __init__(self, samples: Sequence[Sample], settings: Preprocessing, augmenter: Augmenter, seed: int) -> None:
        # The cache can keep each image at a set resolution; here the cells stand in for micrometres.
        scaled = [
            replace(sample, image=replace(sample.image, mpp=1 / zoom))
            for sample, zoom in zip(samples, _magnifications(samples, settings.cell_sizes), strict=True)
        ]
        stored = msgspec.structs.replace(settings, tiling=Tiling(1 / _STORED_ZOOM, 0, 1))
        super().__init__(scaled, stored, augmenter, seed)

    def picture(self, index: int, key: BatchKey) -> tuple[Picture, np.random.Generator]:
        rng, side = np.random.default_rng([self.seed, key.epoch, index, 1, key.number]), key.long_side * self.detail
        zooms = np.log(_USUAL_ZOOMS if rng.random() < _USUAL_SHARE else _ALL_ZOOMS)
        zoom = self.detail * math.exp(rng.uniform(*zooms)) / _STORED_ZOOM
        canvas = np.full((side, side, 3), PAD_COLOUR, np.uint8)
        cells = []
        alike = self.of_source_of(index)
        top = 0
        while top < side:
            left, height = 0, side - top
            while left < side:
                pixels, boxes = self._piece(index, zoom, (side - left, height), rng)
                height = height if left else len(pixels)
                canvas[top : top + len(pixels), left : left + pixels.shape[1]] = pixels
                cells.append(replace(boxes, xyxy=boxes.xyxy + np.tile((left, top), 2)))
                left, index = left + pixels.shape[1], int(rng.choice(alike))
            top += height
        return (canvas, Boxes.joined(cells)), rng

    def _piece(self, index: int, zoom: float, room: tuple[int, int], rng: np.random.Generator) -> Picture:
        """As much of an image as there is room for."""
        sample, whole = self.samples[index], self.prepared(index).pixels
        size = np.array(whole.shape[1::-1])
        taken = np.clip(np.ceil(np.divide(room, zoom)), 1, size).astype(int)
        start = rng.integers(0, size - taken, endpoint=True)
        shown = np.clip((taken * zoom).round(), 1, room).astype(int)
        pixels = resize(np.array(whole[start[1] : start[1] + taken[1], start[0] : start[0] + taken[0]]), tuple(shown))
        cells = sample.boxes.cells
        cells = cut_boxes(Boxes.of(cells.xyxy * np.tile(size / sample.size, 2), cells.classes), start, taken)
        return pixels, Boxes.of(cells.xyxy * np.tile(shown / taken, 2), cells.classes)


def _magnifications(samples: Sequence[Sample], usual_sizes: Sequence[float]) -> list[float]:
    """An image with no cell is taken to be like the others of its source."""
    known, by_source = {}, defaultdict(list)
    for sample in samples:
        if len(cells := sample.boxes.cells):
            known[sample.id] = magnification(cells.xyxy, cells.classes, usual_sizes)
            by_source[sample.source].append(known[sample.id])
    usual = {source: float(np.median(values)) for source, values in by_source.items()}
    overall = float(np.median(list(known.values())))
    return [round(known.get(sample.id) or usual.get(sample.source, overall), 3) for sample in samples]
