"""Classification scores from one row of probabilities per image."""

from collections.abc import Sequence

import numpy as np

from bench.core.dataset import Sample
from bench.scoring.bootstrap import Resampled, Trials
from bench.scoring.metrics import Confusion, SplitScores
from bench.scoring.ratios import count_table, defined_mean, precision_recall_f1, ratio, stored

_CALIBRATION_BINS = 15
_RESAMPLED_CURVE_POINTS = 96


class ClassificationRecords:
    headline = ("accuracy", "balanced_accuracy", "macro_f1")
    threshold_free = ("accuracy", "balanced_accuracy")

    def __init__(
        self,
        samples: Sequence[Sample],
        probabilities: np.ndarray,
        classes: Sequence[str],
        called: np.ndarray | None = None,
    ) -> None:
        """`called` is each image's class, where that need not be the likeliest."""
        self.samples, self.probabilities, self.classes = samples, probabilities, classes
        self.true = np.array([sample.label for sample in samples])
        self.predicted = probabilities.argmax(axis=1) if called is None else called
        self.confidence = probabilities[np.arange(len(samples)), self.predicted]

    def scores(self, images: np.ndarray | None = None) -> dict[str, float | None]:
        """The headline numbers and AUROC, on all images or on those that a mask picks."""
        values = _headline(self.confusion(images)) | {"auroc": defined_mean(self._aurocs(images))}
        return {name: stored(value) for name, value in values.items()}

    def details(self) -> SplitScores:
        """All but those."""
        confusion, total = self.confusion(), len(self.true)
        hits, found, cells = _margins(confusion)
        columns = _by_class(confusion) | {"auroc": self._aurocs()}
        true_probability = self.probabilities[np.arange(total), self.true]
        values = {
            "calibration_error": stored(self._calibration_error()),
            "log_loss": stored(-np.log(np.maximum(true_probability, 1e-5)).mean()),
            "one_vs_rest_accuracy": stored(((total - found - cells + 2 * hits) / total)[cells > 0].mean()),
        }
        per_class = {
            name: {"cells": int(cells[k])} | {metric: stored(column[k]) for metric, column in columns.items()}
            for k, name in enumerate(self.classes)
        }
        table = Confusion(list(self.classes), confusion.tolist())
        return SplitScores(values=values, breakdowns={"class": per_class}, confusion=table)

    def confusion(self, images: np.ndarray | None = None) -> np.ndarray:
        keep = slice(None) if images is None else images
        return count_table(self.true[keep], self.predicted[keep], (len(self.classes), len(self.classes)))

    def calls_and_misses(self) -> tuple[np.ndarray, ...]:
        """The image, true class, called class and confidence of each call; a classifier misses nothing."""
        return np.arange(len(self.true)), self.true, self.predicted, self.confidence

    def errors_per_image(self) -> np.ndarray:
        return (self.true != self.predicted).astype(np.int64)

    def trials(self) -> dict[str, Trials]:
        cells = np.bincount(self.true)
        by_class, pairs = Trials.over_classes(cells), Trials.over_classes(cells, is_share=False)
        return {"accuracy": Trials(len(self.true)), "balanced_accuracy": by_class, "macro_f1": by_class, "auroc": pairs}

    def class_trials(self, k: int) -> dict[str, Trials]:
        _, found, cells = (int(counts[k]) for counts in _margins(self.confusion()))
        others = len(self.true) - cells
        numbers = {"sensitivity": cells, "specificity": others, "precision": found, "f1": (found + cells) / 2}
        return {name: Trials(number) for name, number in numbers.items()} | {"auroc": Trials(min(cells, others), False)}

    def weighted(self, weights: np.ndarray, group: np.ndarray) -> Resampled:
        """The scores for each row of `weights`, which says how often each group of images counts."""
        count = len(self.classes)
        by_group = count_table(group, self.true * count + self.predicted, (weights.shape[1], count * count))
        confusion = (weights @ by_group).reshape(-1, count, count)
        auroc = np.column_stack([self._weighted_auroc(k, weights, group) for k in range(count)])
        return Resampled(_headline(confusion) | {"auroc": defined_mean(auroc)}, _by_class(confusion) | {"auroc": auroc})

    def _aurocs(self, images: np.ndarray | None = None) -> np.ndarray:
        keep = slice(None) if images is None else images
        return np.array([_auroc(self.probabilities[keep, k], self.true[keep] == k) for k in range(len(self.classes))])

    def _weighted_auroc(self, k: int, weights: np.ndarray, group: np.ndarray) -> np.ndarray:
        """The scores are cut into a few stretches, so that all rows take one matrix product."""
        scores, is_positive = self.probabilities[:, k], self.true == k
        cuts = np.unique(scores[is_positive])
        if len(cuts) > _RESAMPLED_CURVE_POINTS:  # finest among the lowest, where the class's mistakes are
            cuts = np.unique(cuts[(np.linspace(0, 1, _RESAMPLED_CURVE_POINTS) ** 2 * (len(cuts) - 1)).astype(int)])
        stretch = np.searchsorted(cuts, scores) + np.searchsorted(cuts, scores, "right")
        shape = (2 * len(cuts) + 1, weights.shape[1])
        positives, negatives = (
            count_table(stretch[side], group[side], shape).astype(np.float32) @ weights.T
            for side in (is_positive, ~is_positive)
        )
        wins = (positives * (negatives.cumsum(axis=0, dtype=float) - negatives / 2)).sum(axis=0)
        return ratio(wins, positives.sum(axis=0, dtype=float) * negatives.sum(axis=0))

    def _calibration_error(self) -> float:
        bins = np.minimum((self.confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
        gaps = np.bincount(bins, self.confidence - (self.true == self.predicted))
        return float(np.abs(gaps).sum() / len(bins))


def _margins(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.diagonal(confusion, axis1=-2, axis2=-1), confusion.sum(axis=-2), confusion.sum(axis=-1)


def _by_class(confusion: np.ndarray) -> dict[str, np.ndarray]:
    hits, found, cells = _margins(confusion)
    shares = precision_recall_f1(hits, found, cells)
    others = cells.sum(axis=-1, keepdims=True) - cells
    return {
        "sensitivity": shares["recall"],
        "specificity": ratio(others - found + hits, others),
        "precision": shares["precision"],
        "f1": shares["f1"],
    }


def _headline(confusion: np.ndarray) -> dict[str, np.ndarray]:
    hits, found, cells = _margins(confusion)
    shares = precision_recall_f1(hits, found, cells)
    return {
        "accuracy": ratio(hits.sum(axis=-1), cells.sum(axis=-1)),
        "balanced_accuracy": defined_mean(shares["recall"]),
        "macro_f1": defined_mean(shares["f1"]),
    }


def _auroc(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """The chance that a positive outscores a negative; a tie counts half."""
    negatives = np.sort(scores[~positive])
    wins = sum(np.searchsorted(negatives, scores[positive], side).sum() for side in ("left", "right")) / 2
    return ratio(np.array(wins), positive.sum() * len(negatives))
