"""Classification scores from one row of probabilities per image."""

from collections.abc import Sequence

import numpy as np

from bench.core.dataset import Sample
from bench.scoring.bootstrap import Trials
from bench.scoring.metrics import Confusion, SplitScores
from bench.scoring.ratios import count_table, defined_mean, precision_recall_f1, ratio, stored

_CALIBRATION_BINS = 15


class ClassificationRecords:
    headline = ("accuracy", "balanced_accuracy", "macro_f1")
    threshold_free = ("accuracy", "balanced_accuracy")

    def __init__(self, samples: Sequence[Sample], probabilities: np.ndarray, classes: Sequence[str]) -> None:
        self.samples, self.probabilities, self.classes = samples, probabilities, classes
        self.true = np.array([sample.label for sample in samples])
        self.predicted = probabilities.argmax(axis=1)
        self.confidence = probabilities.max(axis=1)

    def scores(self, images: np.ndarray | None = None) -> dict[str, float | None]:
        """The headline numbers, on all images or on those that a mask picks."""
        return {name: stored(value) for name, value in _headline(self.confusion(images)).items()}

    def details(self) -> SplitScores:
        """All but the headline numbers."""
        confusion, total = self.confusion(), len(self.true)
        hits, found, cells = _margins(confusion)
        rejections = total - found - cells + hits
        shares = precision_recall_f1(hits, found, cells)
        auroc = np.array([_auroc(self.probabilities[:, k], self.true == k) for k in range(len(self.classes))])
        columns = {
            "sensitivity": shares["recall"],
            "specificity": ratio(rejections, total - cells),
            "precision": shares["precision"],
            "f1": shares["f1"],
            "auroc": auroc,
        }
        true_probability = self.probabilities[np.arange(total), self.true]
        values = {
            "auroc": stored(defined_mean(auroc)),
            "calibration_error": stored(self._calibration_error()),
            "log_loss": stored(-np.log(np.maximum(true_probability, 1e-5)).mean()),
            "one_vs_rest_accuracy": stored(((hits + rejections) / total)[cells > 0].mean()),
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

    def errors_per_image(self) -> np.ndarray:
        return (self.true != self.predicted).astype(np.int64)

    def trials(self) -> dict[str, Trials]:
        by_class = Trials.over_classes(np.bincount(self.true))
        return {"accuracy": Trials(len(self.true)), "balanced_accuracy": by_class, "macro_f1": by_class}

    def weighted(self, weights: np.ndarray, group: np.ndarray) -> dict[str, np.ndarray]:
        """The headline numbers for each row of `weights`, which says how often each group of images counts."""
        count = len(self.classes)
        by_group = count_table(group, self.true * count + self.predicted, (weights.shape[1], count * count))
        return _headline((weights @ by_group).reshape(-1, count, count))

    def _calibration_error(self) -> float:
        bins = np.minimum((self.confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
        gaps = np.bincount(bins, self.confidence - (self.true == self.predicted))
        return float(np.abs(gaps).sum() / len(bins))


def _margins(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.diagonal(confusion, axis1=-2, axis2=-1), confusion.sum(axis=-2), confusion.sum(axis=-1)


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
