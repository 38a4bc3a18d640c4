"""Exact and near copies (resized, recompressed, recoloured, flipped or turned), without comparing all pairs."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from bench.core.dataset import Dataset, Sample
from bench.core.errors import counted, some
from bench.imaging.cache import ImageCache

MIN_SIMILARITY = 0.9
THUMBNAIL, _FREQUENCIES = 64, 20
_BANDS, _BUCKET = 48, 4  # at a similarity of 0.95, one of 48 bands of 16 bits agrees 99.9% of the time


class Copy(NamedTuple):
    first: Sample
    second: Sample
    similarity: float
    kind: str  # exact, near, turned or shifted


class Signatures:
    """Per image, a digest of its thumbnail and the thumbnail's spatial frequencies."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = whole_images(samples)
        cache = ImageCache(THUMBNAIL)
        cache.fill(sample.image for sample in self.samples)
        self.digests: list[str] = []
        self.spectra = np.zeros((len(self.samples), _FREQUENCIES, _FREQUENCIES), np.float32)
        for spectrum, sample in zip(self.spectra, self.samples, strict=True):
            thumbnail = cache[sample.image]
            self.digests.append(hashlib.sha256(thumbnail.tobytes()).hexdigest()[:16])
            spectrum[:] = _spectrum(thumbnail)

    def copies(self) -> list[Copy]:
        copies = []
        for (first, second), (similarity, turned) in sorted(similar_pairs(self.spectra).items()):
            kind = "exact" if self.digests[first] == self.digests[second] else "turned" if turned else "near"
            copies.append(Copy(self.samples[first], self.samples[second], round(similarity, 3), kind))
        return copies


def whole_images(samples: Sequence[Sample]) -> list[Sample]:
    """The samples, with one whole image in place of its crops."""
    whole = {s.parent or s.id: replace(s, id=s.parent or s.id, image=replace(s.image, region=None)) for s in samples}
    return list(whole.values())


def leak_notes(dataset: Dataset, copies: Sequence[Copy]) -> list[str]:
    split = {sample.parent or sample.id: sample.split for sample in dataset.samples}
    leaks = [
        f"{a.id} ({split[a.id]}) and {b.id} ({split[b.id]})"
        for a, b, *_ in copies
        if a.id in split and b.id in split and split[a.id] != split[b.id]
    ]
    return (
        [f"Leak: {counted(len(leaks), 'pair')} of copies or overlapping views across splits: {some(leaks, 2)}."]
        if leaks
        else []
    )


def _spectrum(thumbnail: np.ndarray) -> np.ndarray:
    """Weighted towards fine detail, since any two pictures of one centred cell share the coarse outline."""
    grey = cv2.resize(cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY), (48, 48), interpolation=cv2.INTER_AREA)
    frequency = np.hypot(*np.indices((_FREQUENCIES, _FREQUENCIES)))
    spectrum = cv2.dct(grey.astype(np.float32))[:_FREQUENCIES, :_FREQUENCIES] * frequency**1.5
    energy = np.linalg.norm(spectrum)
    return spectrum / energy if energy > 1 else np.zeros_like(spectrum)  # blank images match nothing


def _turns(spectra: np.ndarray) -> Iterator[np.ndarray]:
    """The spectra of the pictures as they are, then of their seven flips and quarter turns."""
    alternating = np.where(np.arange(_FREQUENCIES) % 2, -1, 1).astype(np.float32)
    for facing in (spectra, spectra.transpose(0, 2, 1)):
        for rows in (1, alternating[:, None]):
            for columns in (1, alternating):
                yield (facing * (rows * columns)).reshape(len(spectra), -1)


def similar_pairs(spectra: np.ndarray) -> dict[tuple[int, int], tuple[float, bool]]:
    """Similarity, and whether it took a turn, by random-hyperplane hashing: only images that share a band meet."""
    count, flat = len(spectra), spectra.reshape(len(spectra), -1)
    planes = np.random.RandomState(0).standard_normal((flat.shape[1], _BANDS * 16)).astype(np.float32)
    band_bits = np.uint16(2 ** int(np.clip(np.log2(count) + 2, 10, 16)) - 1)

    def hashed(vectors: np.ndarray) -> np.ndarray:
        return np.vstack(
            [np.packbits(part @ planes > 0, axis=1) for part in np.array_split(vectors, count // 8192 + 1)]
        )

    stored = hashed(flat)
    keys = (stored.view(np.uint16) & band_bits).T
    order = np.argsort(keys, axis=1, kind="stable")
    pairs: dict[tuple[int, int], tuple[float, bool]] = {}
    for turn, vectors in enumerate(_turns(spectra)):
        asked, candidates = hashed(vectors), []
        for band in range(_BANDS):
            wanted = asked.view(np.uint16)[:, band] & band_bits
            sizes = np.bincount(keys[band], minlength=2**16)
            for offset in range(_BUCKET):  # a crowded bucket's first few are enough to chain its copies together
                asking = np.flatnonzero(sizes[wanted] > offset)
                other = order[band, (sizes.cumsum() - sizes)[wanted[asking]] + offset]
                differing = np.bitwise_count(asked.view(np.uint64)[asking] ^ stored.view(np.uint64)[other]).sum(axis=1)
                candidates.append((asking * count + other)[(differing < _BANDS * 16 * 0.22) & (asking != other)])
        for first, second in zip(*np.divmod(np.unique(np.concatenate(candidates)), count), strict=True):
            if (similarity := float(vectors[first] @ flat[second])) >= MIN_SIMILARITY:
                pairs.setdefault((int(min(first, second)), int(max(first, second))), (similarity, turn > 0))
    return pairs
