"""Overlapping tiles over a large image, and one detection for each cell that two of them saw."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bench.core.geometry import area, centres, contains, intersection, long_sides
from bench.core.predictions import Detections
from bench.imaging.decode import Region

_SAME_CELL = 0.5  # of the smaller box lies in the other; a tile's edge may have cut it
_BLOCK_SIDE = 1280  # pixels, or the nearest whole number of tiles below; larger ones gain nothing and take more memory


class Tile(NamedTuple):
    region: Region
    territory: tuple[float, ...]  # the box where its detections count: to a little past the middle of each overlap

    def claims(self, found: Detections) -> Detections:
        """Those that count, moved from the tile's pixels to the image's."""
        moved = found.moved(self.region[:2])
        middle = centres(moved.xyxy)
        return moved.where(contains(np.array(self.territory), middle))


def tile_grid(size: tuple[int, int], side: int, overlap: int, whole_tiles: bool = True) -> list[Tile]:
    """Row by row. The last of a row or column moves back to stay whole, or else is cut short."""
    columns, rows = (_spans(length, side, overlap, whole_tiles) for length in size)
    return [Tile((x[0], y[0], x[1], y[1]), (x[2], y[2], x[3], y[3])) for y in rows for x in columns]


def block_grid(size: tuple[int, int], side: int, overlap: int) -> list[Tile]:
    """Blocks are whole numbers of tiles and overlap as they do, so no pixel is searched in vain."""
    step = side - overlap
    return tile_grid(size, max(1, (_BLOCK_SIDE - overlap) // step) * step + overlap, overlap, whole_tiles=False)


def _spans(length: int, side: int, overlap: int, whole_tiles: bool) -> list[tuple[int, int, float, float]]:
    starts = list(range(0, max(1, length - overlap), side - overlap))
    if whole_tiles:
        starts[-1] = max(0, length - side)
    seams = [(later + start + side) / 2 for start, later in pairwise(starts)]
    slack = overlap / 4  # two tiles may each put a cell's centre on the other's side
    lows, highs = [-np.inf, *(seam - slack for seam in seams)], [*(seam + slack for seam in seams), np.inf]
    return [(start, min(start + side, length), low, high) for start, low, high in zip(starts, lows, highs, strict=True)]


def merge_seams(per_tile: Sequence[Detections]) -> Detections:
    """By falling score. Within one tile, the model has already told neighbours apart."""
    found = Detections.joined(per_tile)
    tile = np.repeat(np.arange(len(per_tile)), [len(found_in_tile.scores) for found_in_tile in per_tile])
    order = np.argsort(-found.scores, kind="stable")
    found, tile = found.where(order), tile[order]
    if len(np.unique(tile)) < 2:
        return found
    from scipy.spatial import cKDTree

    reach = np.percentile(long_sides(found.xyxy), 95) / 2
    pairs = cKDTree(centres(found.xyxy)).query_pairs(reach, p=np.inf, output_type="ndarray")
    first, second = pairs[np.argsort(pairs[:, 0], kind="stable")].T
    boxes, rivals = found.xyxy[first], found.xyxy[second]
    same = (tile[first] != tile[second]) & (found.classes[first] == found.classes[second])
    same &= intersection(boxes, rivals) > _SAME_CELL * np.minimum(area(boxes), area(rivals))
    keep = np.ones(len(tile), bool)
    for better, worse in zip(first[same].tolist(), second[same].tolist(), strict=True):
        if keep[better]:
            keep[worse] = False
    return found.where(keep)
