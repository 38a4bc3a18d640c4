"""95% intervals from resampling whole groups, since one patient's images are not independent."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from bench.core.dataset import Sample

MIN_GROUPS = 8  # with fewer, the width rests on a spread that is itself barely known
_MAX_GROUPS = 1000  # past this, groups are pooled at random: the spread is the same, and the cost stays flat
Z = NormalDist().inv_cdf(0.975)

Interval = tuple[float, float]


class Trials(NamedTuple):
    """How many cells or images a score rests on. No interval claims more than so many could show."""

    number: float
    is_share: bool = True  # else it is a mean of finer scores, which varies less than a share of hits would
    overstated: float = 0  # the share of itself by which a sample's score tends to lie above the true one

    @staticmethod
    def over_classes(cells: np.ndarray, is_share: bool = True) -> Trials:
        """A mean over classes rests mostly on the rare ones."""
        present = cells[cells > 0]
        return Trials(len(present) ** 2 / float((1 / present).sum()) if len(present) else 0, is_share)


class Resampled(NamedTuple):
    """Scores by their names, with a row for each resample."""

    overall: dict[str, np.ndarray]
    by_class: dict[str, np.ndarray]  # and a column for each class


class Resampling:
    """The same draws for the same samples, so that intervals can be recomputed and differences are paired."""

    def __init__(self, samples: Sequence[Sample], resamples: int) -> None:
        units, group = np.unique([sample.unit for sample in samples], return_inverse=True)
        self.group_count = len(units)
        self.unit: Literal["image", "group"] = "image" if all(sample.group is None for sample in samples) else "group"
        self.possible = self.group_count >= MIN_GROUPS and resamples > 0
        # Unlike Generator, RandomState promises the same stream in every NumPy release.
        rng = np.random.RandomState(0)
        self._pools = pools = min(self.group_count, _MAX_GROUPS)
        self.group = rng.permutation(self.group_count)[group] % pools
        draws = rng.randint(pools, size=(resamples, pools), dtype=np.int32)
        self.weights = np.ones((resamples + 1, pools), np.float32)  # row 0 is the data as it is
        for row, drawn in zip(self.weights[1:], draws, strict=True):
            row[:] = np.bincount(drawn, minlength=pools)

    def interval(self, value: float | None, weighted: np.ndarray, trials: Trials) -> Interval | None:
        """Wilson's interval, for as many independent trials as would give the spread of the resamples."""
        half_width = self.half_width(weighted)
        if value is None or half_width is None or not trials.number:
            return None
        effective = Z**2 * value * (1 - value) / half_width**2 if 0 < value < 1 and half_width else math.inf
        effective = min(effective, trials.number if trials.is_share else 1e12)
        low, high = wilson(value, effective)
        # A sample that lacks the rare hard patient looks both better and steadier, so the skewed side reaches further.
        lean = _skew_shift(weighted[1:][~np.isnan(weighted[1:])])
        if lean < 0:
            low = max(0.0, min(low, value - half_width + lean))
        elif lean > 0:
            high = min(1.0, max(high, value + half_width + lean))
        # Resamples of a flawless result are all flawless, which is no proof that the model is.
        unseen = wilson(0, trials.number)[1]
        low = min(low * (1 - trials.overstated), value * (1 - unseen))
        return round(low, 4), round(max(high, value + (1 - value) * unseen), 4)

    def half_width(self, weighted: np.ndarray) -> float | None:
        resampled = weighted[1:][~np.isnan(weighted[1:])]
        if len(resampled) < 2:
            return None
        return (
            student_quantile(self.freedom) * math.sqrt(self._pools / (self._pools - 1)) * float(resampled.std(ddof=1))
        )

    @property
    def freedom(self) -> float:
        """Patients' scores are skewed, so their spread is known only as well as half as many normal ones would tell."""
        return self._pools / 2


def _skew_shift(resampled: np.ndarray) -> float:
    """The first term of the Edgeworth expansion of a studentised mean, in the score's own units."""
    centred = resampled - resampled.mean()
    return float((2 * Z**2 + 1) / 6 * (centred**3).mean() / centred.var()) if centred.var() > 1e-12 else 0.0


def wilson(share: float, trials: float) -> Interval:
    centre = share + Z**2 / (2 * trials)
    half_width = Z * math.sqrt(share * (1 - share) / trials + Z**2 / (4 * trials**2))
    scale = 1 + Z**2 / trials
    return max(0.0, (centre - half_width) / scale), min(1.0, (centre + half_width) / scale)


def student_quantile(freedom: float) -> float:
    """t at 97.5% by Fisher's series, good to 0.001 from 4 degrees; importing SciPy takes longer than scoring does."""
    terms = ((1, 1), 4), ((3, 16, 5), 96), ((-15, 17, 19, 3), 384), ((-945, -1920, 1482, 776, 79), 92160)
    return Z + sum(
        sum(factor * Z ** (2 * at + 1) for at, factor in enumerate(factors)) / divisor / freedom**power
        for power, (factors, divisor) in enumerate(terms, start=1)
    )
