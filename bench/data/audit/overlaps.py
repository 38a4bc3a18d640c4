"""Shifted or cropped views of one field: patches vote for an offset, and the overlap must then really match."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from bench.core.dataset import Sample
from bench.data.copies import Copy, Signatures
from bench.imaging.cache import ImageCache
from bench.imaging.eyepiece import field_of_view

OVERVIEW, _PATCH, _PATCHES, _FREQUENCIES = 160, 40, 24, 7
_NEIGHBOURS, _MIN_PATCH_SIMILARITY, _MIN_VOTES = 3, 0.85, 2
_MIN_OVERLAP, _MIN_SIMILARITY = 0.2, 0.8
_KD_TREES: Any = {"algorithm": 1, "trees": 2}


def copies_and_views(samples: Sequence[Sample]) -> list[Copy]:
    if len(samples) < 2:
        return []
    signatures = Signatures(samples)
    copies = signatures.copies()
    known = {copy.ids for copy in copies}
    return copies + [view for view in _shifted_views(signatures.samples) if view.ids not in known]


def _shifted_views(samples: Sequence[Sample]) -> list[Copy]:
    """Only views at one magnification and of one size are found. An index of the patches spares comparing all pairs."""
    cache = ImageCache(OVERVIEW)
    cache.fill(sample.image for sample in samples)
    corners, vectors = zip(*(_patches(cache[sample.image]) for sample in samples), strict=True)
    image = np.repeat(np.arange(len(samples)), list(map(len, corners)))
    if len(image) <= _NEIGHBOURS:
        return []
    position, patches = np.concatenate(corners), np.concatenate(vectors)
    cv2.setRNGSeed(0)
    index: Any = cv2.flann.Index(patches, _KD_TREES)
    nearest, distances = index.knnSearch(patches, _NEIGHBOURS, params={"checks": 64})
    patch, rank = np.nonzero((distances < 2 * (1 - _MIN_PATCH_SIMILARITY)) & (image[nearest] != image[:, None]))
    pairs = np.unique(np.sort(np.column_stack([patch, nearest[patch, rank]]), axis=1), axis=0)
    offsets: dict[tuple[int, int], list[np.ndarray]] = {}
    for first, second in pairs:
        offsets.setdefault((image[first], image[second]), []).append(position[first] - position[second])
    views = []
    for (first, second), found in offsets.items():
        agreeing = np.abs(np.array(found)[:, None] - np.array(found)).max(axis=2) <= 2
        if agreeing.sum(axis=1).max() >= _MIN_VOTES:
            offset = np.median(np.array(found)[agreeing[agreeing.sum(axis=1).argmax()]], axis=0).round().astype(int)
            details = [_detail(cache[samples[at].image]) for at in (first, second)]
            similarity = _overlap_similarity(details[0], details[1], *offset)
            if similarity >= _MIN_SIMILARITY:
                down, right = (offset / max(details[0].shape)).tolist()
                views.append(Copy(samples[first], samples[second], round(similarity, 3), "shifted", (right, down)))
    return views


def _detail(pixels: np.ndarray) -> np.ndarray:
    """Edges alone, clipped, so that neither the lamp nor one dark nucleus decides."""
    green = field_of_view(pixels).pixels[..., 1].astype(np.float32)
    detail = cv2.GaussianBlur(green, (0, 0), 1) - cv2.GaussianBlur(green, (0, 0), 3)
    limit = 2 * float(np.abs(detail).mean())
    return np.clip(detail, -limit, limit)


def _patches(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Around the strongest blobs, which a shifted view finds again."""
    green = field_of_view(pixels).pixels[..., 1].astype(np.float32)
    blobs = np.abs(cv2.GaussianBlur(green, (0, 0), 2.5) - cv2.GaussianBlur(green, (0, 0), 5))
    half = _PATCH // 2
    peaks = ((blobs == cv2.dilate(blobs, np.ones((9, 9), np.uint8))) & (blobs > 1))[half:-half, half:-half]
    corners = np.argwhere(peaks)[np.argsort(-blobs[half:-half, half:-half][peaks], kind="stable")[:_PATCHES]]
    detail = _detail(pixels)
    spectra = [cv2.dct(detail[y : y + _PATCH, x : x + _PATCH].copy())[:_FREQUENCIES, :_FREQUENCIES] for y, x in corners]
    vectors = np.array(spectra, np.float32).reshape(-1, _FREQUENCIES**2)
    return corners, vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)


def _overlap_similarity(first: np.ndarray, second: np.ndarray, down: int, right: int) -> float:
    a, b = first[max(down, 0) :, max(right, 0) :], second[max(-down, 0) :, max(-right, 0) :]
    height, width = np.minimum(a.shape, b.shape)
    if height * width < _MIN_OVERLAP * min(first.size, second.size):
        return 0.0
    a, b = a[:height, :width].ravel(), b[:height, :width].ravel()
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-6))
