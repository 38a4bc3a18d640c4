"""One cell an image, framed alike whatever the lab's magnification and margin."""

import cv2
import numpy as np

from bench.imaging.decode import resize, scaled_size
from bench.imaging.nuclei import central_nucleus

DETAIL = 2.5  # a picture is decoded at this multiple of the framed one's side
_SEARCH_SIDE = 80
_FRAME = 2.8  # in square roots of the nucleus's area, which varies less between leukocytes than their outline does
_LEAST_FRAME = 0.3  # of the picture, so that a platelet or a speck stays small


def framed(pixels: np.ndarray, side: int) -> np.ndarray:
    """A square around the nucleus nearest the middle. At the picture's edge it moves inwards, or shrinks."""
    height, width = pixels.shape[:2]
    nucleus = central_nucleus(resize(pixels, scaled_size((width, height), _SEARCH_SIDE)))
    if not nucleus.any():
        nucleus = ~nucleus
    scale, shorter = max(width, height) / _SEARCH_SIDE, min(width, height)
    extent = max(1, round(np.clip(_FRAME * scale * np.sqrt(nucleus.sum()), _LEAST_FRAME * shorter, shorter)))
    x, y, across, down = cv2.boundingRect(nucleus.astype(np.uint8))
    middle = scale * np.array([x + across / 2, y + down / 2])
    left, top = np.clip(middle - extent / 2, 0, (width - extent, height - extent)).astype(int)
    return np.ascontiguousarray(resize(pixels[top : top + extent, left : left + extent], (side, side)))
