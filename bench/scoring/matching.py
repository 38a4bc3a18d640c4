"""COCO's greedy IoU matching, run once for all images, classes and IoU thresholds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bench.core.dataset import Boxes
from bench.core.geometry import area, box_iou, intersection
from bench.core.predictions import Detections

IOU_LEVELS = np.linspace(0.5, 0.95, 10)
_CHUNK = 2**15  # detections whose candidate pairs are held at a time


class Pairs(NamedTuple):
    """Overlapping detections and cells, in the order in which detections may claim them."""

    detection: np.ndarray
    cell: np.ndarray
    iou: np.ndarray

    def where(self, keep: np.ndarray) -> Pairs:
        keep = np.flatnonzero(keep) if keep.dtype == bool else keep  # positions are several times faster than a mask
        return Pairs(self.detection.take(keep), self.cell.take(keep), self.iou.take(keep))


@dataclass(frozen=True)
class Matches:
    """The records that every detection score reduces. Detections are ordered by falling score."""

    found: Detections
    found_image: np.ndarray
    cells: Boxes
    cell_image: np.ndarray
    claimed: np.ndarray  # (IoU levels, detections): the cell that each one found, or −1
    ignored: np.ndarray  # (IoU levels, detections): found no cell, but lies in a crowd region
    pairs: Pairs  # of any two classes

    def assign(self, kept: np.ndarray, level: int) -> np.ndarray:
        """The cell that each kept detection lies on, or −1: its own class first, then others among what is left."""
        cell = np.where(kept, self.claimed[level], -1)
        pairs = self.pairs.where(kept[self.pairs.detection] & (self.pairs.iou >= IOU_LEVELS[level]))
        free = (cell[pairs.detection] < 0) & ~self.ignored[level, pairs.detection] & ~np.isin(pairs.cell, cell)
        return np.maximum(cell, claim(pairs.where(free), len(cell), len(self.cells)))


def match(truth: Sequence[Boxes], predicted: Sequence[Detections]) -> Matches:
    images = np.arange(len(truth))
    found = Detections.joined(predicted)
    order = np.argsort(-found.scores, kind="stable")
    found = found.where(order)
    found_image = np.repeat(images, [len(image.scores) for image in predicted])[order]
    boxes, box_image = Boxes.joined(truth), np.repeat(images, list(map(len, truth)))
    cells, cell_image = boxes.cells, box_image[~boxes.crowd]

    pairs = overlapping_pairs(found.xyxy, found_image, cells.xyxy, cell_image)
    alike = pairs.where(found.classes[pairs.detection] == cells.classes[pairs.cell])
    claimed = np.stack([claim(alike.where(alike.iou >= level), len(order), len(cells)) for level in IOU_LEVELS])
    in_crowd = _crowd_overlap(found, found_image, boxes[boxes.crowd], box_image[boxes.crowd])
    ignored = (claimed < 0) & (in_crowd >= IOU_LEVELS[:, None])
    return Matches(found, found_image, cells, cell_image, claimed, ignored, pairs)


def claim(pairs: Pairs, detection_count: int, cell_count: int) -> np.ndarray:
    """Equal to taking the pairs one by one: a pair that comes first for both its detection and its cell is final."""
    claimed = np.full(detection_count, -1, np.int32)
    taken = np.zeros(cell_count, bool)
    detection, cell = pairs.detection, pairs.cell
    while len(detection):
        position = np.arange(len(cell))
        first_for_cell = np.full(cell_count, len(cell))
        np.minimum.at(first_for_cell, cell, position)
        final = np.flatnonzero((first_for_cell[cell] == position) & (np.diff(detection, prepend=-1) != 0))
        claimed[detection[final]] = cell[final]
        taken[cell[final]] = True
        still_open = np.flatnonzero((claimed[detection] < 0) & ~taken[cell])
        detection, cell = detection[still_open], cell[still_open]
    return claimed


def counted_cells(found: Detections, thresholds: np.ndarray) -> Detections:
    """`thresholds` has one for each class."""
    found = found.where(found.scores >= thresholds[found.classes])
    return found.where(one_per_cell(found))


def one_per_cell(found: Detections, image: np.ndarray | None = None) -> np.ndarray:
    """Which detections to count: where boxes of two classes lie on one cell, only the better."""
    keep = np.ones(len(found.scores), bool)
    if len(np.unique(found.classes)) < 2:
        return keep
    order = np.argsort(-found.scores, kind="stable")
    image = np.zeros(len(keep), np.int64) if image is None else image[order]
    boxes, classes = found.xyxy[order], found.classes[order]
    pairs = overlapping_pairs(boxes, image, boxes, image)
    rivals = pairs.where((pairs.detection < pairs.cell) & (classes[pairs.detection] != classes[pairs.cell]))
    for better, worse in zip(order[rivals.detection], order[rivals.cell], strict=True):
        if keep[better]:
            keep[worse] = False
    return keep


def overlapping_pairs(found: np.ndarray, found_image: np.ndarray, cells: np.ndarray, cell_image: np.ndarray) -> Pairs:
    """At IoU ≥ 0.5 a box holds the other's centre."""
    chunks = []
    for detection, cell in centres_inside(found, found_image, cells, cell_image):
        iou = box_iou(found.take(detection, axis=0), cells.take(cell, axis=0))
        chunks.append(Pairs(detection, cell, iou).where(iou >= IOU_LEVELS[0]))
    pairs = Pairs(*(np.concatenate(column) for column in zip(*chunks, strict=True)))
    return pairs.where(np.lexsort((-pairs.cell, -pairs.iou, pairs.detection)))  # COCO gives a tie to the later cell


def centres_inside(
    found: np.ndarray, found_image: np.ndarray, cells: np.ndarray, cell_image: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each box with each cell whose centre it holds, in chunks. A sweep along x spares comparing all with all."""
    centres = (cells[:, 0] + cells[:, 2]) / 2
    low, high = centres.min(initial=0), centres.max(initial=1)

    def position(image: np.ndarray, x: np.ndarray) -> np.ndarray:
        return 2 * image + (np.clip(x, low, high) - low) / (high - low)

    order = np.argsort(position(cell_image, centres))
    positions = position(cell_image, centres)[order]
    middles = (cells[order, 1] + cells[order, 3]) / 2
    by_image = np.argsort(found_image, kind="stable")  # neighbouring searches stay in the processor's cache
    for chunk in np.array_split(by_image, len(found) // _CHUNK + 1):
        boxes, image = found.take(chunk, axis=0), found_image[chunk]
        starts = np.searchsorted(positions, position(image, boxes[:, 0]) - 1e-9)
        stops = np.searchsorted(positions, position(image, boxes[:, 2]) + 1e-9)
        row, slot = _expand(starts, stops)
        middle = middles.take(slot)
        top = (boxes[:, 1] - 1e-6).take(row)
        bottom = (boxes[:, 3] + 1e-6).take(row)
        level = np.flatnonzero((middle >= top) & (middle <= bottom))
        yield chunk[row[level]], order[slot[level]]


def _crowd_overlap(found: Detections, found_image: np.ndarray, crowds: Boxes, crowd_image: np.ndarray) -> np.ndarray:
    """The largest share of each detection that lies in one crowd region of its class."""
    overlap = np.zeros(len(found_image))
    if len(crowds):
        bounds = (np.searchsorted(crowd_image, found_image, side) for side in ("left", "right"))
        detection, crowd = _expand(*bounds)
        boxes = found.xyxy[detection]
        share = intersection(boxes, crowds.xyxy[crowd]) / np.maximum(area(boxes), 1e-300)
        np.maximum.at(overlap, detection, share * (found.classes[detection] == crowds.classes[crowd]))
    return overlap


def _expand(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (i, j) with starts[i] ≤ j < stops[i]."""
    lengths = np.maximum(stops - starts, 0)
    row = np.repeat(np.arange(len(starts)), lengths)
    return row, np.arange(len(row)) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
