"""The part of a slide in which mitoses count: its tissue, within a drawn region, and where a classifier sees tumour."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from bench.data.regions import Polygon, Regions
from bench.imaging.slide import Slide, stained

_MASK_MPP, _MOST_MASK_SIDE = 8, 5000
_GAP_MICRONS, _SPECK_MICRONS = 48, 32
_SUBPIXEL_BITS = 4


class SearchedArea:
    """A coarse mask. Its arguments and results are in the slide's pixels."""

    def __init__(self, mask: np.ndarray, size: tuple[int, int], mpp: float) -> None:
        self.mask, self.mpp = mask, mpp
        self.scale = np.divide(mask.shape[::-1], size)
        self._pixel_mm2 = (mpp / 1000) ** 2 / self.scale.prod()

    @staticmethod
    def of_tissue(slide: Slide) -> tuple[SearchedArea, np.ndarray]:
        """And the overview that it was found on. Small gaps count as tissue, and specks don't."""
        overview = slide.overview(int(np.clip(max(slide.size) * slide.mpp / _MASK_MPP, 1024, _MOST_MASK_SIDE)))
        mask: np.ndarray = stained(overview).astype(np.uint8)
        microns = slide.mpp * slide.size[0] / overview.shape[1]
        for operation, width in ((cv2.MORPH_CLOSE, _GAP_MICRONS), (cv2.MORPH_OPEN, _SPECK_MICRONS)):
            side = min(15, round(width / microns)) | 1
            mask = cv2.morphologyEx(mask, operation, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)))
        return SearchedArea(mask > 0, slide.size, slide.mpp), overview

    @property
    def mm2(self) -> float:
        return float(np.count_nonzero(self.mask) * self._pixel_mm2)

    def touches(self, region: Sequence[float]) -> bool:
        x1, y1, x2, y2 = np.maximum(np.multiply(region, np.tile(self.scale, 2)), 0)
        return bool(self.mask[int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)].any())

    def spots(self) -> np.ndarray:
        """Points all over it, to sample from."""
        return 4 * np.argwhere(self.mask[::4, ::4])[:, ::-1] / self.scale

    def drop(self, region: Sequence[float]) -> None:
        x1, y1, x2, y2 = np.multiply(region, np.tile(self.scale, 2)).round().astype(int)
        self.mask[y1:y2, x1:x2] = False

    def holds(self, points: np.ndarray) -> np.ndarray:
        x, y = np.clip(points * self.scale, 0, np.array(self.mask.shape[::-1]) - 1).astype(int).T
        return self.mask[y, x]

    def keep_within(self, regions: Regions) -> None:
        inside = np.zeros(self.mask.shape, np.uint8)
        for polygon, is_searched in regions.layers:
            self._fill(inside, polygon, int(is_searched))
        self.mask &= inside > 0

    def _fill(self, mask: np.ndarray, polygon: Polygon, value: int) -> None:
        rings = [np.clip((ring * self.scale - 0.5) * 2**_SUBPIXEL_BITS, -(2**30), 2**30) for ring in polygon]
        cv2.fillPoly(mask, [ring.astype(np.int32) for ring in rings], [value], shift=_SUBPIXEL_BITS)

    def mm2_within(self, x: float, y: float, radius: float) -> float:
        across = (np.arange(self.mask.shape[1]) + 0.5) / self.scale[0]
        down = (np.arange(self.mask.shape[0]) + 0.5) / self.scale[1]
        columns = np.flatnonzero(abs(across - x) <= radius)
        rows = np.flatnonzero(abs(down - y) <= radius)
        inside = (across[columns] - x) ** 2 + (down[rows, None] - y) ** 2 <= radius**2
        return float(np.count_nonzero(self.mask[np.ix_(rows, columns)] & inside) * self._pixel_mm2)

    def fullest(self, radius: float) -> tuple[float, float]:
        side = int(1.8 * radius * self.scale[0]) | 1
        filled = cv2.boxFilter(self.mask.astype(np.uint8), cv2.CV_32F, (side, side), borderType=cv2.BORDER_CONSTANT)
        best = np.argwhere(filled >= filled.max() - 1e-6)[:, ::-1]
        x, y = (best[np.linalg.norm(best - best.mean(axis=0), axis=1).argmin()] + 0.5) / self.scale
        return float(x), float(y)
