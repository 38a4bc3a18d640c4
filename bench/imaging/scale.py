"""The cells themselves as the measure of an image's magnification."""

from collections.abc import Sequence

import numpy as np


def long_sides(boxes: np.ndarray) -> np.ndarray:
    """The image's edge may cut a cell's box on one side, but seldom on both."""
    return (boxes[:, 2:] - boxes[:, :2]).max(axis=1)


def magnification(boxes: np.ndarray, classes: np.ndarray, usual_sizes: Sequence[float]) -> float:
    """How many times their classes' usual sizes these cells have."""
    return float(np.median(long_sides(boxes) / np.take(usual_sizes, classes)))
