"""Arithmetic in which undefined is NaN, and is stored as null."""

from collections.abc import Sequence

import numpy as np


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)


def defined_mean(values: np.ndarray) -> np.ndarray:
    return ratio(np.nansum(values, axis=-1), np.count_nonzero(~np.isnan(values), axis=-1))


def stored(value: np.ndarray | float) -> float | None:
    return None if np.isnan(value) else round(float(value), 9)


def mean_of_known(values: Sequence[float | None]) -> float | None:
    return stored(defined_mean(np.array(values, float)))


def count_table(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], times: np.ndarray | None = None
) -> np.ndarray:
    """How often each (row, column) occurs."""
    return np.bincount(rows * shape[1] + columns, times, shape[0] * shape[1]).astype(np.int64).reshape(shape)


def precision_recall_f1(hits: np.ndarray, found: np.ndarray, cells: np.ndarray) -> dict[str, np.ndarray]:
    return {"precision": ratio(hits, found), "recall": ratio(hits, cells), "f1": ratio(2 * hits, found + cells)}
