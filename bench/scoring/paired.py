"""Several models, each with one or more seeds, on the same resamples of one test set."""

import math
from collections.abc import Sequence

import numpy as np

from bench.core.protocol import Protocol
from bench.scoring.bootstrap import Interval, Resampling, Z
from bench.scoring.metrics import Breakdown
from bench.scoring.ratios import mean_of_known, stored
from bench.scoring.scorer import HEADLINE, LAB_METRICS, Evaluation, Records, lab_metric


class ModelScores:
    """One model's seeds, each with the threshold that its own validation gives. Its scores are the means over them."""

    def __init__(self, seeds: Sequence[Evaluation], protocol: Protocol, ranked_by: str | None = None) -> None:
        self.metrics = [seed.metrics for seed in seeds]
        self.records = [seed.records["test"] for seed in seeds]
        self.task, self.tests = self.metrics[0].task, [metrics.tested for metrics in self.metrics]
        self.main_metric = ranked_by or ("f1" if self.tests[0]["hit_radius"] else HEADLINE[self.task][0])
        self.resampling = resampling = Resampling(self.records[0].samples, protocol.resamples)
        self._resampled = {}
        if resampling.possible:
            draws = [records.weighted(resampling.weights, resampling.group) for records in self.records]
            self._resampled = {name: np.mean([draw[name] for draw in draws], axis=0) for name in draws[0]}
            if ranked_by == "lab_mean":
                by_seed = [_resampled_lab_mean(records, protocol) for records in self.records]
                self._resampled["lab_mean"] = np.mean(by_seed, axis=0)

    def mean(self, metric: str) -> float | None:
        return mean_of_known([test[metric] for test in self.tests])

    def validation(self) -> float | None:
        return mean_of_known([metrics.val[self.main_metric] for metrics in self.metrics if metrics.val])

    def spread(self, metric: str) -> float | None:
        """The standard deviation over seeds."""
        return stored(np.array([test[metric] for test in self.tests], float).std(ddof=1)) if self.tests[1:] else None

    def interval(self, metric: str) -> Interval | None:
        if metric not in self._resampled:
            return None
        trials = self.records[0].trials()[lab_metric(self.records[0]) if metric == "lab_mean" else metric]
        return self.resampling.interval(self.mean(metric), self._resampled[metric], trials)

    @property
    def claimed_metrics(self) -> tuple[str, ...]:
        return (*HEADLINE[self.task], *(LAB_METRICS if self.main_metric == "lab_mean" else ()))

    def breakdown(self, name: str) -> Breakdown:
        """The mean of each figure by class, domain or group."""
        return {
            part: {
                key: mean_of_known([test.breakdowns[name].get(part, {}).get(key) for test in self.tests]) for key in row
            }
            for part, row in self.tests[0].breakdowns.get(name, {}).items()
        }

    @property
    def caveats(self) -> list[str]:
        return list(dict.fromkeys(caveat for test in self.tests for caveat in test.caveats))

    def minus(self, other: "ModelScores", metric: str) -> tuple[float | None, Interval | None]:
        """The paired difference. Its interval covers the draw of the test set and, where known, of the seeds."""
        ours, theirs = self.mean(metric), other.mean(metric)
        if ours is None or theirs is None:
            return None, None
        difference = round(ours - theirs, 9)
        if not self._resampled:
            return difference, None
        sampling = self.resampling.half_width(self._resampled[metric] - other._resampled[metric])
        if sampling is None:
            return difference, None
        seeds = (Z * (model.spread(metric) or 0) / math.sqrt(len(model.tests)) for model in (self, other))
        half_width = math.hypot(sampling, *seeds)
        return difference, (round(difference - half_width, 4), round(difference + half_width, 4))


def _resampled_lab_mean(records: Records, protocol: Protocol) -> np.ndarray:
    """Each lab's own patients or images are drawn again; the labs themselves are fixed."""
    labs, by_lab = np.array([sample.domain or "unknown" for sample in records.samples]), []
    for lab in np.unique(labs):
        inside = np.flatnonzero(labs == lab)
        resampling = Resampling([records.samples[at] for at in inside.tolist()], protocol.resamples)
        weights = np.pad(resampling.weights, ((0, 0), (0, 1)))  # a last group, of all other labs, counts for nothing
        group = np.full(len(labs), weights.shape[1] - 1)
        group[inside] = resampling.group
        by_lab.append(records.weighted(weights, group)[lab_metric(records)])
    return np.mean(by_lab, axis=0)
