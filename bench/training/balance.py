"""How often each image or cell is drawn, so that no large source or case drowns the others."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from bench.core.dataset import Sample


def balanced_shares(samples: Sequence[Sample]) -> np.ndarray:
    """A source's share goes by the square root of its size, and so does a case's within it. A sample may recur."""
    of_source = Counter(sample.source for sample in samples)
    of_case = Counter((sample.source, sample.unit) for sample in samples)
    within = np.array([of_case[sample.source, sample.unit] ** -0.5 for sample in samples])
    sources = np.array([str(sample.source) for sample in samples])
    for source, size in of_source.items():
        within[sources == str(source)] *= size**0.5 / within[sources == str(source)].sum()
    return within / within.sum()


def drawn(shares: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Positions in random order, each as near to its share of the draws as whole numbers allow."""
    order = rng.permutation(len(shares))
    picked = np.searchsorted(np.cumsum(shares[order]), (np.arange(count) + rng.random()) / count)
    return rng.permutation(order[np.minimum(picked, len(order) - 1)])
