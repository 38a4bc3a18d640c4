"""Finding pictures that are copies of each other: resized, recompressed, recoloured, flipped or turned."""

from collections.abc import Iterator

import cv2
import numpy as np

from bench.imaging.eyepiece import field_of_view

MIN_SIMILARITY = 0.9
THUMBNAIL = 64  # the long side of the picture that a sketch is made from

_SKETCH, _FREQUENCIES = 48, 20
_BANDS, _BUCKET = 48, 4  # at a similarity of 0.95, one of 48 bands of 16 bits agrees 99.9% of the time
_BITS = _BANDS * 16
_MOST_COMPARED_DIRECTLY = 1500
_BLOCKS, _SAME_DETAIL = 4, 0.9

HASH_BYTES = _BITS // 8
SKETCH_BYTES = _SKETCH**2


def sketch_of(thumbnail: np.ndarray) -> np.ndarray:
    """A small grey square. An eyepiece's surround is left out, as it would make all its photos alike."""
    grey = cv2.cvtColor(field_of_view(thumbnail).pixels, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (_SKETCH, _SKETCH), interpolation=cv2.INTER_AREA)


def spectra_of(sketches: list[np.ndarray]) -> np.ndarray:
    """Weighted towards fine detail, since any two pictures of one centred cell share the coarse outline."""
    weights = np.hypot(*np.indices((_FREQUENCIES, _FREQUENCIES))) ** 1.5
    spectra = np.zeros((len(sketches), _FREQUENCIES, _FREQUENCIES), np.float32)
    for spectrum, sketch in zip(spectra, sketches, strict=True):
        weighted = cv2.dct(sketch.reshape(_SKETCH, _SKETCH).astype(np.float32))[:_FREQUENCIES, :_FREQUENCIES] * weights
        energy = np.linalg.norm(weighted)
        if energy > 1:  # blank images match nothing
            spectrum[:] = weighted / energy
    return spectra


def hashes_of(spectra: np.ndarray) -> np.ndarray:
    """Each spectrum's side of some random hyperplanes: enough to know a picture again, but not to see it."""
    flat = spectra.reshape(len(spectra), _FREQUENCIES**2)
    planes = np.random.RandomState(0).standard_normal((_FREQUENCIES**2, _BITS)).astype(np.float32)
    return np.vstack([np.packbits(part @ planes > 0, axis=1) for part in np.array_split(flat, len(flat) // 8192 + 1)])


def are_among(spectra: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Which pictures are copies of one that has been hashed."""
    least_agreement = _BITS * (1 - 2 * np.arccos(MIN_SIMILARITY) / np.pi)
    found = np.zeros(len(spectra), bool)
    for turned in _turns(spectra):
        asked = _signs(hashes_of(turned))
        for start in range(0, len(hashes), 1024):
            found |= (asked @ _signs(hashes[start : start + 1024]).T).max(axis=1) >= least_agreement
    return found & spectra.any(axis=(1, 2))


def similar_pairs(spectra: np.ndarray) -> dict[tuple[int, int], tuple[float, bool]]:
    """The similarity of each pair of copies, and whether it took a flip or a turn."""
    flat = spectra.reshape(len(spectra), _FREQUENCIES**2)
    index = _BandIndex(spectra) if len(spectra) > _MOST_COMPARED_DIRECTLY else None
    pairs: dict[tuple[int, int], tuple[float, bool]] = {}
    for turn, turned in enumerate(_turns(spectra)):
        candidates = index.candidates(turned) if index else np.argwhere(turned @ flat.T >= MIN_SIMILARITY)
        for first, second in candidates.tolist():
            similarity = float(turned[first] @ flat[second])
            if first != second and similarity >= MIN_SIMILARITY:
                pairs.setdefault((min(first, second), max(first, second)), (similarity, turn > 0))
    return pairs


def show_the_same(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two sketches agree all over, and not only in one strong feature such as a scale bar or a centred cell."""
    detail, other = _detail(first), _detail(second)
    turns = [np.rot90(facing, quarter) for facing in (other, other.T) for quarter in range(4)]
    closest = max(turns, key=lambda turned: float((detail * turned).sum()))

    def by_block(values: np.ndarray) -> np.ndarray:
        return values.reshape(_BLOCKS, _SKETCH // _BLOCKS, _BLOCKS, -1).mean(axis=(1, 3)) + 0.5  # above JPEG's noise

    correlations = by_block(detail * closest) / np.sqrt(by_block(detail**2) * by_block(closest**2))
    return bool(np.percentile(correlations, 10) >= _SAME_DETAIL)


class _BandIndex:
    """Spares comparing all pairs: only pictures whose hashes agree in a whole band meet."""

    def __init__(self, spectra: np.ndarray) -> None:
        self.hashes = hashes_of(spectra)
        self.mask = np.uint16(2 ** int(np.clip(np.log2(len(spectra)) + 2, 10, 16)) - 1)
        self.keys = (self.hashes.view(np.uint16) & self.mask).T
        self.order = np.argsort(self.keys, axis=1, kind="stable")

    def candidates(self, spectra: np.ndarray) -> np.ndarray:
        asked = hashes_of(spectra)
        count = len(spectra)
        codes = []
        for band in range(_BANDS):
            wanted = asked.view(np.uint16)[:, band] & self.mask
            sizes = np.bincount(self.keys[band], minlength=2**16)
            starts = sizes.cumsum() - sizes
            for offset in range(_BUCKET):  # a crowded bucket's first few are enough to chain its copies together
                asking = np.flatnonzero(sizes[wanted] > offset)
                other = self.order[band, starts[wanted[asking]] + offset]
                differing = np.bitwise_count(asked.view(np.uint64)[asking] ^ self.hashes.view(np.uint64)[other])
                codes.append((asking * count + other)[differing.sum(axis=1) < 0.22 * _BITS])
        return np.column_stack(np.divmod(np.unique(np.concatenate(codes)), count))


def _turns(spectra: np.ndarray) -> Iterator[np.ndarray]:
    """The spectra of the pictures as they are, then of their seven flips and quarter turns."""
    alternating = np.where(np.arange(_FREQUENCIES) % 2, -1, 1).astype(np.float32)
    for facing in (spectra, spectra.transpose(0, 2, 1)):
        for rows in (1, alternating[:, None]):
            for columns in (1, alternating):
                yield (facing * (rows * columns)).reshape(len(spectra), _FREQUENCIES**2)


def _signs(hashes: np.ndarray) -> np.ndarray:
    return np.unpackbits(hashes, axis=1).astype(np.float32) * 2 - 1


def _detail(sketch: np.ndarray) -> np.ndarray:
    grey = sketch.reshape(_SKETCH, _SKETCH).astype(np.float32)
    return grey - cv2.GaussianBlur(grey, (0, 0), 2)
