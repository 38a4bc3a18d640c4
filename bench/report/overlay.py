"""A photo with its cells drawn on it."""

import unicodedata
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from bench.imaging.photo import Photo

PALETTE = (
    (225, 20, 40),
    (0, 140, 60),
    (20, 90, 220),
    (235, 130, 0),
    (150, 40, 200),
    (0, 150, 160),
    (110, 80, 30),
    (200, 0, 130),
    (105, 115, 130),
    (130, 140, 0),
    (20, 30, 100),
    (250, 120, 150),
)
_SIDE = 640


def overlay(photo: Photo, cells: Iterable[tuple[int, str, float, Sequence[float] | None]]) -> np.ndarray:
    """Each cell is its class's index and name, its score and its box. A cell with no box is the whole photo."""
    side = min(_SIDE, max(*photo.size, _SIDE // 2))
    is_large_enough = photo.seen is not None and max(photo.seen.shape) >= side
    pixels = np.array(photo.seen if is_large_enough else photo.thumbnail(side))
    scale = pixels.shape[1] / photo.size[0]
    for index, name, score, box in cells:
        x1, y1, x2, y2 = (round(value * scale) for value in box or (0, 0, *photo.size))
        colour = PALETTE[index % len(PALETTE)]
        cv2.rectangle(pixels, (x1, y1), (x2, y2), colour, 2)
        # OpenCV's font has no accents.
        text = f"{unicodedata.normalize('NFKD', name).encode('ascii', 'ignore').decode()} {score:.2f}"
        cv2.putText(pixels, text, (x1 + 2, max(y1 - 4, 14)), cv2.FONT_HERSHEY_SIMPLEX, 0.42, colour, 1, cv2.LINE_AA)
    return pixels
