"""Several models, each with one or more seeds, on the same resamples of one test set."""

import math
from collections.abc import Sequence

import numpy as np

from bench.core.protocol import Protocol
from bench.scoring.bootstrap import Interval, Resampled, Resampling, Z, student_quantile
from bench.scoring.metrics import Breakdown
from bench.scoring.ratios import mean_of_known, stored
from bench.scoring.scorer import HEADLINE, LAB_METRICS, Evaluation, Records, class_intervals, lab_metric

_MANY_GROUPS = 100


class ModelScores:
    """One model's seeds, each with the threshold that its own validation gives. Its scores are the means over them."""

    def __init__(self, seeds: Sequence[Evaluation], protocol: Protocol, ranked_by: str | None = None) -> None:
        self.metrics = [seed.metrics for seed in seeds]
        self.records = [seed.records["test"] for seed in seeds]
        self.task, self.tests = self.metrics[0].task, [metrics.tested for metrics in self.metrics]
        self.main_metric = ranked_by or ("f1" if self.tests[0]["hit_radius"] else HEADLINE[self.task][0])
        self.resampling = resampling = Resampling(self.records[0].samples, protocol.resamples)
        self._resampled, self._draws = {}, list[Resampled]()
        if resampling.possible:
            self._draws = draws = [records.weighted(resampling.weights, resampling.group) for records in self.records]
            self._resampled = {name: np.mean([draw.overall[name] for draw in draws], 0) for name in draws[0].overall}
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

    def class_intervals(self) -> dict[str, dict[str, Interval | None]]:
        """Of the means over the seeds."""
        if not self._draws:
            return {}
        by_class = {
            name: np.mean([draw.by_class[name] for draw in self._draws], axis=0) for name in self._draws[0].by_class
        }
        return class_intervals(self.records[0], self.breakdown("class"), Resampled({}, by_class), self.resampling)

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

    def minus(self, other: ModelScores, metric: str) -> tuple[float | None, Interval | None]:
        """The paired difference. Its interval covers the draw of the test set and, where known, of the seeds."""
        ours, theirs = self.mean(metric), other.mean(metric)
        if ours is None or theirs is None:
            return None, None
        difference = round(ours - theirs, 9)
        half_width = self._half_width_against(other, metric)
        if half_width is None:
            return difference, None
        return difference, (round(difference - half_width, 4), round(difference + half_width, 4))

    def p_value(self, other: ModelScores, metric: str) -> float | None:
        """Two-sided, for no difference. It is below 0.05 only where the difference's interval leaves out zero."""
        from scipy.special import stdtr

        difference = self.minus(other, metric)[0]
        half_width = self._half_width_against(other, metric)
        if difference is None or half_width is None:
            return None
        freedom = self.resampling.freedom
        statistic = abs(difference) * student_quantile(freedom) / max(half_width, 1e-12)
        # Groups on which the models agree are no evidence, and the others could all lean one way by chance.
        by_chance = 2.0 ** (1 - self._groups_that_differ(other, metric))
        return min(1.0, max(2 * float(stdtr(freedom, -statistic)), by_chance))

    def _groups_that_differ(self, other: ModelScores, metric: str) -> int:
        if self.task == "detection" or metric == "auroc":
            return min(self.resampling.group_count, _MANY_GROUPS)
        ours, theirs = ([records.predicted for records in model.records] for model in (self, other))  # type: ignore[union-attr]
        differs = (np.array([*ours, *theirs]) != ours[0]).any(axis=0)
        return min(len(set(self.resampling.group[differs])), _MANY_GROUPS)

    def _half_width_against(self, other: ModelScores, metric: str) -> float | None:
        if not self._resampled:
            return None
        sampling = self.resampling.half_width(self._resampled[metric] - other._resampled[metric])
        seeds = (Z * (model.spread(metric) or 0) / math.sqrt(len(model.tests)) for model in (self, other))
        return None if sampling is None else math.hypot(sampling, *seeds)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's correction for testing all of these at once."""
    tested = sorted((p, at) for at, p in enumerate(p_values) if p is not None)
    corrected, highest = list(p_values), 0.0
    for rank, (p, at) in enumerate(tested):
        corrected[at] = highest = min(1.0, max(highest, (len(tested) - rank) * p))
    return corrected


def _resampled_lab_mean(records: Records, protocol: Protocol) -> np.ndarray:
    """Each lab's own patients or images are drawn again; the labs themselves are fixed."""
    labs, by_lab = np.array([sample.domain or "unknown" for sample in records.samples]), []
    for lab in np.unique(labs):
        inside = np.flatnonzero(labs == lab)
        resampling = Resampling([records.samples[at] for at in inside.tolist()], protocol.resamples)
        weights = np.pad(resampling.weights, ((0, 0), (0, 1)))  # a last group, of all other labs, counts for nothing
        group = np.full(len(labs), weights.shape[1] - 1)
        group[inside] = resampling.group
        by_lab.append(records.weighted(weights, group).overall[lab_metric(records)])
    return np.mean(by_lab, axis=0)
