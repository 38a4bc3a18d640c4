"""How often each image or cell is drawn, so that no large source, case or class drowns the others."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from bench.core.dataset import Boxes, Sample

NEARLY_BALANCED = 1.5  # the commonest class against the rarest
_MOST_REPEATS = 20
_USUAL_PRESENCE = 0.5  # a class in a smaller share of the images is rare


def balanced_shares(samples: Sequence[Sample]) -> np.ndarray:
    """A source's share goes by the square root of its size, and so does a case's within it. A sample may recur."""
    of_source = Counter(sample.source for sample in samples)
    of_case = Counter((sample.source, sample.unit) for sample in samples)
    within = np.array([of_case[sample.source, sample.unit] ** -0.5 for sample in samples])
    sources = np.array([str(sample.source) for sample in samples])
    for source, size in of_source.items():
        within[sources == str(source)] *= size**0.5 / within[sources == str(source)].sum()
    return within / within.sum()


def image_shares(samples: Sequence[Sample], by_class: bool) -> np.ndarray | None:
    """None where every image may simply be drawn once."""
    has_sources = len({sample.source for sample in samples}) > 1
    shares = balanced_shares(samples) if has_sources else np.full(len(samples), 1 / len(samples))
    repeats = np.ones(len(samples))
    if by_class and isinstance(samples[0].labels, Boxes):
        repeats = _repeats_for_rare_cells(samples)
    elif by_class:
        repeats = class_repeats(np.array([sample.label for sample in samples]), shares)
    if not has_sources and repeats.max() == repeats.min():
        return None
    return shares * repeats / (shares @ repeats)


def class_repeats(labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The factors by which all classes are drawn equally often."""
    of_its_class = np.bincount(labels, shares)[labels]
    repeats = np.minimum(of_its_class.max() / of_its_class, _MOST_REPEATS)
    return repeats if repeats.max() > NEARLY_BALANCED else np.ones(len(labels))


def _repeats_for_rare_cells(samples: Sequence[Sample]) -> np.ndarray:
    """An image recurs by its rarest class, as in LVIS's repeat factors (Gupta et al. 2019)."""
    present = [set(sample.class_indices.tolist()) for sample in samples]
    images_with = Counter(label for labels in present for label in labels)
    usual = _USUAL_PRESENCE * max(images_with.values(), default=0)
    repeats = [max([1, *((usual / images_with[label]) ** 0.5 for label in labels)]) for labels in present]
    return np.minimum(repeats, _MOST_REPEATS)


def drawn(shares: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Positions in random order, each as near to its share of the draws as whole numbers allow."""
    order = rng.permutation(len(shares))
    picked = np.searchsorted(np.cumsum(shares[order]), (np.arange(count) + rng.random()) / count)
    return rng.permutation(order[np.minimum(picked, len(order) - 1)])
