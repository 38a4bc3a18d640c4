"""Named geometric, statistical, texture and wavelet features of a segmented cell."""

import cv2
import numpy as np
import pywt
from skimage.feature import graycomatrix

from bench.imaging.nuclei import Cell, optical_density
from bench.imaging.shapes import Features, shape

_GREY_LEVELS = 16
_CHANNELS = ("red", "green", "blue", "red_share", "blue_share")
_RING = np.array([(0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)])
_RIM = 0.035  # of the image's side: the cytoplasm that is sure to be the cell's own


def cell_features(pixels: np.ndarray, cell: Cell) -> Features:
    """Always the same names in the same order; a part that wasn't found gives zeros."""
    side = max(pixels.shape[:2])
    rim = (cell.distance > 1.5) & (cell.distance < _RIM * side)
    x, y, width, height = cv2.boundingRect((cell.whole | rim).astype(np.uint8))
    window = np.s_[y : y + max(height, 8), x : x + max(width, 8)]
    nucleus, whole = cell.nucleus[window], cell.whole[window]
    parts = {"nucleus": nucleus, "cytoplasm": whole & (cell.distance[window] > 1.5), "rim": rim[window]}

    density = optical_density(pixels[window], cell.background)
    total = np.abs(density) @ np.ones((3, 1), np.float32) + 0.05
    colours = np.concatenate([density, density[..., ::2] / total], axis=2)
    grey = np.ascontiguousarray(pixels[window][..., 1])
    patterns = {radius: _binary_patterns(grey, radius) for radius in (1, 2)}
    details = _wavelet_details(density[..., 1])

    groups = {"nucleus": shape(nucleus, side), "cell": shape(whole, side) | _proportions(nucleus, whole)}
    for name, mask in parts.items():
        measures = _statistics(colours[mask]) | _co_occurrence(density[..., 1], mask)
        for radius, pattern in patterns.items():
            shares = np.bincount(pattern[mask], minlength=10) / max(1, mask.sum())
            measures |= {f"lbp{radius}_{code}": share for code, share in enumerate(shares.tolist())}
        measures |= {f"wavelet{level}": _log_mean(detail[mask]) for level, detail in enumerate(details, start=1)}
        groups[name] = groups.get(name, {}) | measures
    return {f"{part}_{name}": float(value) for part, values in groups.items() for name, value in values.items()}


def _proportions(nucleus: np.ndarray, whole: np.ndarray) -> Features:
    if not nucleus.any():
        return {"nucleus_share": 0.0, "nucleus_offset": 0.0}
    offset = np.linalg.norm(np.mean(nucleus.nonzero(), axis=1) - np.mean(whole.nonzero(), axis=1))
    return {"nucleus_share": nucleus.sum() / whole.sum(), "nucleus_offset": offset / np.sqrt(whole.sum())}


def _statistics(colours: np.ndarray) -> Features:
    colours = colours if len(colours) else np.zeros((1, len(_CHANNELS)))
    ordered = np.sort(np.ascontiguousarray(colours.T), axis=1)
    mean, spread = ordered.mean(axis=1), ordered.std(axis=1)
    centred = ordered - mean[:, None]
    table = {
        "mean": mean,
        "spread": spread,
        "skew": (centred * centred * centred).mean(axis=1) / (spread**3 + 1e-6),
        "low": ordered[:, len(colours) // 10],
        "high": ordered[:, len(colours) * 9 // 10],
    }
    return {f"{channel}_{name}": row[at] for name, row in table.items() for at, channel in enumerate(_CHANNELS)}


def _co_occurrence(density: np.ndarray, mask: np.ndarray) -> Features:
    """Haralick's measures over four directions. Level 0 stands for outside the mask, and is dropped."""
    low, high = (density[mask].min(), density[mask].max()) if mask.any() else (0, 1)
    levels = np.clip((density - low) / max(high - low, 1e-3) * _GREY_LEVELS, 0, _GREY_LEVELS - 1).astype(np.uint8) + 1
    distances = (1, 3)
    counts = graycomatrix(levels * mask, distances, np.arange(4) * np.pi / 4, _GREY_LEVELS + 1, symmetric=True)
    row, column = np.indices((_GREY_LEVELS, _GREY_LEVELS))
    features: Features = {}
    for distance, table in zip(distances, counts[1:, 1:].sum(axis=3).transpose(2, 0, 1), strict=True):
        share = table / max(1, table.sum())
        contrast = (share * (row - column) ** 2).sum()
        variance = (share * (row - (share * row).sum()) ** 2).sum()
        measures = {
            "contrast": np.log1p(contrast),
            "homogeneity": (share / (1 + (row - column) ** 2)).sum(),
            "entropy": -(share * np.log(share + 1e-12)).sum(),
            "correlation": 1 - contrast / (2 * variance + 1e-9),
        }
        features |= {f"glcm{distance}_{name}": value for name, value in measures.items()}
    return features


def _binary_patterns(grey: np.ndarray, radius: int) -> np.ndarray:
    """Rotation-invariant uniform LBP on a square ring, which spares scikit-image's slow interpolation."""
    padded, (height, width) = np.pad(grey, radius, "edge"), grey.shape
    ring = np.array([padded[y : y + height, x : x + width] >= grey for y, x in radius * _RING])
    changes = (ring != np.roll(ring, 1, axis=0)).sum(axis=0, dtype=np.uint8)
    return np.where(changes <= 2, ring.sum(axis=0, dtype=np.uint8), 9)


def _wavelet_details(density: np.ndarray) -> list[np.ndarray]:
    """The strength of the Haar details at three scales, each at the picture's own size."""
    details, approximation = [], density
    for _ in range(3):
        approximation, bands = pywt.dwt2(approximation, "haar")
        details.append(cv2.resize(np.abs(bands).sum(axis=0), density.shape[::-1]))
    return details


def _log_mean(values: np.ndarray) -> float:
    return float(np.log(values.mean() + 1e-3)) if len(values) else 0.0
