"""Detection scores, each a reduction of the same match records."""

from collections.abc import Sequence

import numpy as np

from bench.core.dataset import Sample
from bench.core.parallel import in_threads
from bench.core.predictions import SCORE_DECIMALS, Detections
from bench.core.protocol import Protocol, Thresholds
from bench.scoring.bootstrap import Resampled, Trials
from bench.scoring.matching import IOU_LEVELS, match
from bench.scoring.metrics import Confusion, SplitScores
from bench.scoring.ratios import count_table, defined_mean, precision_recall_f1, ratio, stored

RECALL_LEVELS = np.linspace(0, 1, 101)
_RESAMPLED_CURVE_POINTS = 96
# A small sample often reaches one recall level more than all patients would, since it lacks the rare hopeless cell.
_AP_OVERSTATED = 1 / len(RECALL_LEVELS)
CELLS_FOR_A_THRESHOLD = 10  # in validation, for a class to get its own


class DetectionRecords:
    headline = ("map50", "map", "precision", "recall", "f1")
    threshold_free = ("map50", "map")

    def __init__(
        self, samples: Sequence[Sample], predicted: Sequence[Detections], classes: Sequence[str], protocol: Protocol
    ) -> None:
        self.samples, self.classes = samples, classes
        self.matches = match([sample.boxes for sample in samples], predicted)
        self.level = int(np.abs(IOU_LEVELS - protocol.iou).argmin())
        self.protocol = protocol
        self.thresholds = [Thresholds(protocol.fixed_threshold)]  # one for each image where folds are pooled
        self._of_class = [np.flatnonzero(self.matches.found.classes == k) for k in range(len(classes))]
        self.gain = self.matches.claimed[self.level] >= 0  # the hits that each detection adds to those above it
        self.ignored = self.matches.ignored[self.level]

    def kept(self) -> np.ndarray:
        """Which detections pass their threshold."""
        table = np.array([thresholds.of(self.classes) for thresholds in self.thresholds])
        found = self.matches.found
        return found.scores >= table[self.matches.found_image if len(table) > 1 else 0, found.classes]

    def scores(self, images: np.ndarray | None = None) -> dict[str, float | None]:
        """The headline numbers, on all images or on those that a mask picks."""
        hits, found, cells = self.counts()[:, slice(None) if images is None else images].sum(axis=(1, 2))
        values = {**_mean_aps(self.precision_curves(images).mean(-1)), **precision_recall_f1(hits, found, cells)}
        return {name: stored(value) for name, value in values.items()}

    def details(self) -> SplitScores:
        """All but the headline numbers."""
        hits, found, cells = self.counts().sum(axis=1)
        ap = self.precision_curves().mean(-1)
        columns = {"ap50": ap[0], "ap": ap.mean(0), **precision_recall_f1(hits, found, cells)}
        per_class = {
            name: {"cells": int(cells[k]), "detections": int(found[k])}
            | {metric: stored(values[k]) for metric, values in columns.items()}
            for k, name in enumerate(self.classes)
        }
        is_shared = len(self.thresholds) == 1
        rule = {
            "threshold": self.thresholds[0].pooled if is_shared else None,
            "iou": float(IOU_LEVELS[self.level].round(2)),
            "cells": int(cells.sum()),
        }
        confusion = Confusion([*self.classes, "background"], self.confusion().tolist())
        by_class = self.thresholds[0].by_class if is_shared else {}
        return SplitScores(values=rule, breakdowns={"class": per_class}, class_thresholds=by_class, confusion=confusion)

    def precision_curves(self, images: np.ndarray | None = None) -> np.ndarray:
        """COCO's interpolated precision by IoU level, class and recall level; NaN for a class with no cells."""
        matches = self.matches
        cell_classes = matches.cells.classes if images is None else matches.cells.classes[images[matches.cell_image]]
        cells = np.bincount(cell_classes, minlength=len(self.classes))
        curves = np.full((len(IOU_LEVELS), len(self.classes), len(RECALL_LEVELS)), np.nan)
        for k in np.flatnonzero(cells):
            detections = self._of_class[k]
            detections = detections if images is None else detections[images[matches.found_image[detections]]]
            for level in range(len(IOU_LEVELS)):
                hit = matches.claimed[level].take(detections)[~matches.ignored[level].take(detections)] >= 0
                ranks = np.flatnonzero(hit) + 1
                hits = np.arange(1, len(ranks) + 1)
                best_from_here = np.maximum.accumulate(np.append(hits / ranks, 0)[::-1])[::-1]
                curves[level, k] = best_from_here[np.searchsorted(hits / cells[k], RECALL_LEVELS)]
        return curves

    def running_counts(self, class_index: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """Each distinct score, falling, with the hits and detections that it keeps as a threshold; and the cells."""
        matches = self.matches
        detections = slice(None) if class_index is None else self._of_class[class_index]
        cells = len(matches.cells) if class_index is None else np.count_nonzero(matches.cells.classes == class_index)
        scores = matches.found.scores[detections]
        last = np.diff(scores, append=-np.inf) != 0
        return (
            scores[last],
            np.cumsum(self.gain[detections])[last],
            np.cumsum(~self.ignored[detections])[last],
            int(cells),
        )

    def f1_curve(self, class_index: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        scores, hits, found, cells = self.running_counts(class_index)
        return scores, np.nan_to_num(precision_recall_f1(hits, found, np.array(cells))["f1"])

    def best_thresholds(self) -> Thresholds | None:
        """A class with enough cells has its own, so that a common one doesn't set a rare one's."""
        pooled = self.best_threshold()
        if pooled is None:
            return None
        cells = np.bincount(self.matches.cells.classes, minlength=len(self.classes))
        has_its_own = (cells >= CELLS_FOR_A_THRESHOLD) & (np.count_nonzero(cells) > 1) & (self.protocol.version > 1)
        own = {self.classes[k]: self.best_threshold(k) for k in np.flatnonzero(has_its_own).tolist()}
        return Thresholds(pooled, {name: threshold for name, threshold in own.items() if threshold is not None})

    def best_threshold(self, class_index: int | None = None) -> float | None:
        """Halfway into the gap below the score with the best F1; None where nothing was found."""
        scores, f1 = self.f1_curve(class_index)
        if not f1.any():
            return None
        best = int(f1.argmax())
        below = scores[best + 1] if best + 1 < len(scores) else scores[best]
        middle = float((scores[best] + below) / 2)
        rounded = round(middle, SCORE_DECIMALS + 1)
        return rounded if below < rounded <= scores[best] else middle

    def confusion(self) -> np.ndarray:
        """True class by predicted class. The last row holds false alarms, and the last column misses."""
        _, true, said, _ = self.calls_and_misses()
        return count_table(true, said, (len(self.classes) + 1, len(self.classes) + 1))

    def calls_and_misses(self) -> tuple[np.ndarray, ...]:
        """The image, true class, called class and confidence of each. The background is the class after the last."""
        matches, background = self.matches, len(self.classes)
        cell, false_alarms, misses = self.errors()
        calls = np.concatenate([np.flatnonzero(cell >= 0), false_alarms])
        true = np.append(matches.cells.classes, background)[cell[calls]]
        return (
            np.concatenate([matches.found_image[calls], matches.cell_image[misses]]),
            np.concatenate([true, matches.cells.classes[misses]]),
            np.concatenate([matches.found.classes[calls], np.full(len(misses), background)]),
            np.concatenate([matches.found.scores[calls], np.zeros(len(misses))]),
        )

    def errors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cell under each kept detection, the detections on no cell, and the cells under no detection."""
        cell = self._assign(kept := self.kept())
        false_alarms = np.flatnonzero(kept & (cell < 0) & ~self.ignored)
        return cell, false_alarms, np.flatnonzero(~np.isin(np.arange(len(self.matches.cells)), cell))

    def _assign(self, kept: np.ndarray) -> np.ndarray:
        return self.matches.assign(kept, self.level)

    def errors_per_image(self) -> np.ndarray:
        hits, found, cells = self.counts().sum(axis=2)
        return found + cells - 2 * hits

    def trials(self) -> dict[str, Trials]:
        _, found, cells = self.counts().sum(axis=1)
        pooled = {"precision": found.sum(), "recall": cells.sum(), "f1": (found.sum() + cells.sum()) / 2}
        by_class = Trials(Trials.over_classes(cells).number, False, _AP_OVERSTATED)
        return {"map50": by_class, "map": by_class} | {name: Trials(float(count)) for name, count in pooled.items()}

    def class_trials(self, k: int) -> dict[str, Trials]:
        found = int((self.kept() & ~self.ignored)[self._of_class[k]].sum())
        cells = int((self.matches.cells.classes == k).sum())
        numbers = {"precision": found, "recall": cells, "f1": (found + cells) / 2}
        of_ap = Trials(cells, False, _AP_OVERSTATED)
        return {"ap50": of_ap, "ap": of_ap} | {name: Trials(number) for name, number in numbers.items()}

    def weighted(self, weights: np.ndarray, group: np.ndarray) -> Resampled:
        """The scores for each row of `weights`, which says how often each group of images counts."""
        by_group = np.zeros((weights.shape[1], 3, len(self.classes)), np.float32)
        np.add.at(by_group, group, self.counts().transpose(1, 0, 2))
        hits, found, cells = np.tensordot(weights, by_group, 1).transpose(1, 0, 2).astype(np.float64)
        by_class = in_threads(lambda k: self._weighted_ap(k, weights, group, cells[:, k]), range(len(self.classes)))
        ap = np.stack(list(by_class), axis=-1)
        overall = _mean_aps(ap) | precision_recall_f1(hits.sum(1), found.sum(1), cells.sum(1))
        return Resampled(overall, {"ap50": ap[0], "ap": ap.mean(axis=0)} | precision_recall_f1(hits, found, cells))

    def _weighted_ap(self, k: int, weights: np.ndarray, group: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """AP by IoU level and row. The curve is cut into a few stretches, so that all rows take one matrix product."""
        matches, detections = self.matches, self._of_class[k]
        hit = matches.claimed.take(detections, axis=1) >= 0
        ignored = matches.ignored.take(detections, axis=1)
        group_of_detection = group[matches.found_image[detections]]
        ends = np.flatnonzero(hit.any(axis=0))
        if len(ends) > _RESAMPLED_CURVE_POINTS:
            ends = ends[np.linspace(0, len(ends) - 1, _RESAMPLED_CURVE_POINTS).round().astype(int)]
        stretch = np.searchsorted(ends, np.arange(len(detections)))

        def running_total(keep: np.ndarray | slice) -> np.ndarray:
            table = count_table(stretch[keep], group_of_detection[keep], (len(ends) + 1, weights.shape[1]))
            return table[:-1].astype(np.float32).cumsum(axis=0) @ weights.T

        everything = running_total(slice(None))
        ap = np.zeros((len(IOU_LEVELS), len(weights)))
        for level in np.flatnonzero(hit.any(axis=1)):
            hits = running_total(np.flatnonzero(hit[level]))
            found = everything - running_total(ignored[level]) if ignored[level].any() else everything
            best_from_here = np.maximum.accumulate((hits / np.maximum(found, 1))[::-1], axis=0)[::-1]
            levels_reached = np.floor(hits * (100 / np.maximum(cells, 1)).astype(np.float32) + 1e-4) + 1
            ap[level] = (best_from_here * np.diff(levels_reached, axis=0, prepend=np.float32(0))).sum(axis=0) / 101
        return ap * ratio(cells, cells)

    def counts(self) -> np.ndarray:
        """Hits, kept detections and cells, by image and class."""
        matches, shape = self.matches, (len(self.samples), len(self.classes))
        kept = np.flatnonzero(self.kept() & ~self.ignored)
        place = matches.found_image[kept], matches.found.classes[kept]
        hits, cells = count_table(*place, shape, self.gain[kept]), (matches.cell_image, matches.cells.classes)
        return np.stack([hits, count_table(*place, shape), count_table(*cells, shape)])


def _mean_aps(ap: np.ndarray) -> dict[str, np.ndarray]:
    """From AP with the IoU level first and the class last."""
    return {"map50": defined_mean(ap[0]), "map": defined_mean(ap.mean(axis=0))}
