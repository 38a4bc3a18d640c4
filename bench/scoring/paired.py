"""Several models, each with one or more seeds, on the same resamples of one test set."""

import math
from collections.abc import Sequence

import numpy as np

from bench.scoring.bootstrap import Interval, Resampling, Z
from bench.scoring.ratios import defined_mean, stored
from bench.scoring.scorer import Records


class Seeds:
    """One model's test records. Its scores are the means over them."""

    def __init__(self, records: Sequence[Records], resampling: Resampling) -> None:
        self.records, self.resampling = records, resampling
        scores = [each.scores() for each in records]
        self._values = {name: np.array([each[name] for each in scores], float) for name in scores[0]}
        draws = [each.weighted(resampling.weights, resampling.group) for each in records if resampling.possible]
        self._weighted = {name: np.mean([each[name] for each in draws], axis=0) for name in scores[0] if draws}

    def mean(self, metric: str) -> float | None:
        return stored(defined_mean(self._values[metric]))

    def spread(self, metric: str) -> float | None:
        """The standard deviation over seeds."""
        return stored(self._values[metric].std(ddof=1)) if len(self.records) > 1 else None

    def interval(self, metric: str) -> Interval | None:
        if not self._weighted:
            return None
        return self.resampling.interval(self.mean(metric), self._weighted[metric], self.records[0].trials().get(metric))

    def minus(self, other: "Seeds", metric: str) -> tuple[float | None, Interval | None]:
        """The paired difference. Its interval covers the draw of the test set and, where known, of the seeds."""
        own, theirs = self.mean(metric), other.mean(metric)
        if own is None or theirs is None:
            return None, None
        difference = round(own - theirs, 9)
        sampling = self._weighted and self.resampling.half_width(self._weighted[metric] - other._weighted[metric])
        if not isinstance(sampling, float):
            return difference, None
        seeds = (Z * (each.spread(metric) or 0) / math.sqrt(len(each.records)) for each in (self, other))
        half_width = math.hypot(sampling, *seeds)
        return difference, (round(difference - half_width, 4), round(difference + half_width, 4))
