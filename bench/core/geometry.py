"""Boxes as x1, y1, x2, y2 in the last axis. Everything broadcasts."""

from collections.abc import Sequence

import numpy as np


def box_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shared = intersection(a, b)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-300)


def area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def long_sides(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).max(axis=1)


def region_size(region: Sequence[int]) -> tuple[int, int]:
    return region[2] - region[0], region[3] - region[1]


def middle_of(region: Sequence[int], share: float) -> tuple[int, int, int, int]:
    """This share of its width and of its height."""
    across, down = (int(side * (1 - share) / 2) for side in region_size(region))
    return region[0] + across, region[1] + down, region[2] - across, region[3] - down


def magnification(boxes: np.ndarray, classes: np.ndarray, usual_sizes: Sequence[float]) -> float:
    """How many times their classes' usual sizes these cells have. An image's edge seldom cuts both sides of a box."""
    return float(np.median(long_sides(boxes) / np.take(usual_sizes, classes)))


def squares_around(boxes: np.ndarray, size: tuple[int, int], margin: float) -> list[tuple[int, int, int, int]]:
    """Whole pixels, with `margin` of each box's long side all round. At the image's edge a square moves inwards."""
    side = np.ceil(long_sides(boxes)[:, None] * (1 + 2 * margin))
    start = np.maximum(0, np.minimum(np.round((boxes[:, :2] + boxes[:, 2:] - side) / 2), size - side))
    return list(map(tuple, np.hstack([start, np.minimum(start + side, size)]).astype(int).tolist()))


def turned(boxes: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """The upright boxes around these, once each is rotated about its centre."""
    angles = np.radians(degrees)[:, None]
    halves = (boxes[:, 2:] - boxes[:, :2]) / 2
    reach = halves * np.abs(np.cos(angles)) + halves[:, ::-1] * np.abs(np.sin(angles))
    return np.hstack([centres(boxes) - reach, centres(boxes) + reach]).round(6)


def contains(boxes: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.asarray(((points >= boxes[..., :2]) & (points <= boxes[..., 2:])).all(axis=-1))
