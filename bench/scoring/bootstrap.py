"""95% intervals from resampling whole groups, since one patient's images are not independent."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from bench.core.dataset import Sample

MIN_GROUPS = 8  # with fewer, the width rests on a spread that is itself barely known
_MAX_GROUPS = 1000  # past this, groups are pooled at random: the spread is the same, and the cost stays flat
_MAX_LOGIT_WIDTH = 4
Z = NormalDist().inv_cdf(0.975)

Interval = tuple[float, float]


class Resampling:
    """The same draws for the same samples, so that intervals can be recomputed and differences are paired."""

    def __init__(self, samples: Sequence[Sample], resamples: int) -> None:
        units, group = np.unique([sample.unit for sample in samples], return_inverse=True)
        self.group_count = len(units)
        self.unit = "image" if all(sample.group is None for sample in samples) else "group"
        self.possible = self.group_count >= MIN_GROUPS and resamples > 0
        # Unlike Generator, RandomState promises the same stream in every NumPy release.
        rng = np.random.RandomState(0)
        self._pools = pools = min(self.group_count, _MAX_GROUPS)
        self.group = rng.permutation(self.group_count)[group] % pools
        draws = rng.randint(pools, size=(resamples, pools), dtype=np.int32)
        self.weights = np.ones((resamples + 1, pools), np.float32)  # row 0 is the data as it is
        for row, drawn in zip(self.weights[1:], draws, strict=True):
            row[:] = np.bincount(drawn, minlength=pools)

    def interval(self, value: float | None, weighted: np.ndarray, trials: int | None = None) -> Interval | None:
        """Student's interval on the logit scale, with the resamples' spread; never narrower than Wilson's."""
        if value is None or (half_width := self.half_width(weighted)) is None:
            return None
        # Within a fraction of its spread of 0 or 1, the logit would stretch the interval over the whole range.
        at_edge = half_width >= _MAX_LOGIT_WIDTH * value * (1 - value)
        if at_edge:
            low, high = max(0.0, value - half_width), min(1.0, value + half_width)
        else:
            odds, stretch = value / (1 - value), math.exp(half_width / (value * (1 - value)))
            low, high = odds / (odds + stretch), odds / (odds + 1 / stretch)
        # A sample that lacks the rare hard patient looks both better and steadier, so the skewed side reaches further.
        lean = _skew_shift(weighted[1:][~np.isnan(weighted[1:])])
        low = max(0.0, min(low, value - half_width + lean)) if lean < 0 else low
        high = min(1.0, max(high, value + half_width + lean)) if lean > 0 else high
        if trials := trials or (self.group_count if at_edge or low == high else None):
            # Resamples of a flawless result are all flawless, which is no proof that the model is.
            wilson_low, wilson_high = wilson(value, trials)
            low, high = min(low, wilson_low), max(high, wilson_high)
        return round(low, 4), round(high, 4)

    def half_width(self, weighted: np.ndarray) -> float | None:
        resampled = weighted[1:][~np.isnan(weighted[1:])]
        if len(resampled) < 2:
            return None
        count = self._pools
        # Patients' scores are skewed, so their spread is known only as well as half as many normal ones would tell.
        return student_quantile(count / 2) * math.sqrt(count / (count - 1)) * float(resampled.std(ddof=1))


def _skew_shift(resampled: np.ndarray) -> float:
    """The first term of the Edgeworth expansion of a studentised mean, in the score's own units."""
    centred = resampled - resampled.mean()
    return float((2 * Z**2 + 1) / 6 * (centred**3).mean() / centred.var()) if centred.var() > 1e-12 else 0.0


def wilson(share: float, trials: int) -> Interval:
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
