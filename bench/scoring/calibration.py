"""What validation settles for a classifier: honest probabilities, and the rule that turns them into a class."""

from collections.abc import Sequence

import numpy as np

from bench.core.dataset import Sample
from bench.core.model import Calibration
from bench.scoring.classification import ClassificationRecords

_NEARLY_EQUAL = 1.5  # classes whose numbers differ by less count as equally common
_FAVOURS = (0, 0.25, 0.5, 0.75, 1)  # a class's probability is divided by its share to this power
_FAVOUR_IN_THEORY = {"accuracy": 0, "macro_f1": 0.5}  # else 1
_STEADYING = 2.0  # holds a small validation set's corrections near none
_CLEAR_GAIN = 0.01


def fit_calibration(probabilities: np.ndarray, labels: np.ndarray, class_shares: np.ndarray) -> Calibration:
    """Temperature scaling, with an offset for each class. It is fitted as if classes were equally common."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    present, columns, counts = np.unique(labels, return_inverse=True, return_counts=True)
    offsets = np.zeros(probabilities.shape[1])
    if len(present) < 2:
        return Calibration(1.0, tuple(class_shares.round(6).tolist()))
    logits = np.log(probabilities[:, present] + Calibration.FLOOR)
    weights = len(labels) / len(present) / counts[columns]
    # As in Platt's scaling, no label is taken as certain, so that a flawless validation doesn't claim certainty.
    doubt = 1 / (len(labels) + 2)
    targets = (1 - doubt) * np.eye(len(present))[columns] + doubt / len(present)

    def loss(values: np.ndarray) -> float:
        surprise = -(targets * log_softmax(np.exp(values[0]) * logits + values[1:], axis=1)).sum(axis=1)
        return float(weights @ surprise + _STEADYING * values @ values)

    fitted = minimize(loss, np.zeros(1 + len(present)), method="L-BFGS-B").x
    offsets[present] = fitted[1:]
    factors = np.exp(offsets) * class_shares
    return Calibration(round(float(np.exp(fitted[0])), 4), tuple((factors / factors.sum()).round(6).tolist()))


def usual_shares(labels: np.ndarray, class_count: int) -> np.ndarray:
    counts = np.bincount(labels, minlength=class_count) + 1.0
    return (
        counts / counts.sum() if counts.max() > _NEARLY_EQUAL * counts.min() else np.full(class_count, 1 / class_count)
    )


def choose_decision_weights(
    samples: Sequence[Sample], probabilities: np.ndarray, class_shares: np.ndarray, metric: str
) -> tuple[float, ...]:
    """Rare classes are favoured as far as suits the metric in theory, unless validation clearly says otherwise."""
    in_theory, classes = _FAVOUR_IN_THEORY.get(metric, 1), list(map(str, range(len(class_shares))))

    def merit(favour: float) -> float:
        called = (probabilities / class_shares**favour).argmax(axis=1)
        scores = ClassificationRecords(samples, probabilities, classes, called).scores()
        return (scores.get(metric, scores["balanced_accuracy"]) or 0) + _CLEAR_GAIN * (favour == in_theory)

    weights = (class_shares.max() / class_shares) ** max(_FAVOURS, key=merit)
    return tuple(weights.round(4).tolist()) if weights.max() > 1 else ()
