"""An image to predict on: a file, an upload or an array. None of it reaches the disk cache."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.core.dataset import ImageRef
from bench.core.errors import UserError
from bench.imaging.decode import Region, cut, decode_file, describe, scale_for


class Photo:
    """It is decoded no larger than needed, and again only when more detail is asked for."""

    def __init__(self, ref: ImageRef, content: bytes | None = None, pixels: np.ndarray | None = None) -> None:
        self.ref, self.size, self._content, self._pixels = ref, ref.size, content, pixels
        self.seen: np.ndarray | None = None  # the last view, which an overlay is drawn on

    @staticmethod
    def of(source: Path | bytes | np.ndarray, name: str = "image", mpp: float | None = None) -> Photo:
        if isinstance(source, np.ndarray):
            pixels = _as_rgb(source, name)
            return Photo(ImageRef(Path(name), (pixels.shape[1], pixels.shape[0]), mpp=mpp), pixels=pixels)
        content = source if isinstance(source, bytes) else None
        ref = describe(Path(name) if isinstance(source, bytes) else source, content)
        return Photo(replace(ref, mpp=mpp or ref.mpp), content)

    def view(self, long_side: int) -> np.ndarray:
        self.seen = self.crops([(0, 0, *self.size)], long_side)[0]
        return self.seen

    def crops(self, regions: Sequence[Region], long_side: int) -> list[np.ndarray]:
        if not regions:
            return []
        return cut(self._decoded(scale_for(regions, long_side)), self.size, regions, long_side)

    def decode_for(self, long_side: int) -> None:
        """Once now, in place of once for each finer look up to this size."""
        self._decoded(scale_for([(0, 0, *self.size)], long_side))

    def _decoded(self, scale: float) -> np.ndarray:
        if self._pixels is None or self._pixels.shape[1] < int(scale * self.size[0]):
            self._pixels = decode_file(self.ref, scale, self._content)
        return self._pixels

    def previews(self, regions: Sequence[Region], long_side: int) -> list[np.ndarray]:
        """Like `crops`, but from whatever has been decoded already."""
        if self._pixels is None:
            return self.crops(regions, long_side)
        return cut(self._pixels, self.size, regions, long_side)

    def thumbnail(self, long_side: int) -> np.ndarray:
        """From the smallest copy at hand that is large enough."""
        whole = [(0, 0, *self.size)]
        if self.seen is not None and max(self.seen.shape) >= long_side:
            return cut(self.seen, self.size, whole, long_side)[0]
        return self.previews(whole, long_side)[0]


def _as_rgb(pixels: np.ndarray, name: str) -> np.ndarray:
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3) or channels not in (1, 3, 4) or not pixels.size:
        raise UserError(f"{name}: is {pixels.dtype} of shape {pixels.shape}. Give uint8 RGB, as (height, width, 3).")
    pixels = np.atleast_3d(pixels)
    return np.ascontiguousarray(pixels.repeat(3, axis=2) if channels == 1 else pixels[..., :3])
