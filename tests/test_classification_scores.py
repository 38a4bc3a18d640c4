import numpy as np
import pytest
import torch
from helpers import sample
from sklearn import metrics as sk
from torchmetrics.functional.classification import multiclass_calibration_error

from bench.core.dataset import Dataset
from bench.core.predictions import Predictions
from bench.core.protocol import Protocol
from bench.scoring.scorer import evaluate


def scored(true, probabilities, classes, predicted_classes=None):
    dataset = Dataset("t", "classification", classes, tuple(sample(at, int(k)) for at, k in enumerate(true)))
    found = {str(at): np.array(row) for at, row in enumerate(probabilities)}
    predictions = Predictions("classification", predicted_classes or classes, found)
    return evaluate(dataset, {"test": predictions}, Protocol(resamples=200)).metrics.tested.as_stored()


@pytest.mark.parametrize("seed", range(10))
def test_scores_equal_scikit_learn_and_torchmetrics(seed):
    rng = np.random.default_rng(seed)
    true = rng.choice(4, 150, p=[0.55, 0.25, 0.1, 0.1])
    weights = rng.integers(1, 9, (150, 4)) + 4 * np.eye(4)[true] + 0.013  # many ties
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    said, ours = probabilities.argmax(axis=1), scored(true, probabilities, tuple("abcd"))
    expected = {
        "accuracy": sk.accuracy_score(true, said),
        "balanced_accuracy": sk.balanced_accuracy_score(true, said),
        "macro_f1": sk.f1_score(true, said, average="macro"),
        "auroc": sk.roc_auc_score(true, probabilities, multi_class="ovr"),
        "log_loss": sk.log_loss(true, probabilities),
        "calibration_error": float(multiclass_calibration_error(torch.tensor(probabilities), torch.tensor(true), 4)),
        "one_vs_rest_accuracy": np.mean([sk.accuracy_score(true == k, said == k) for k in range(4)]),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    for k, row in enumerate(ours["per_class"].values()):
        assert row["sensitivity"] == pytest.approx(sk.recall_score(true == k, said == k))
        assert row["specificity"] == pytest.approx(sk.recall_score(true != k, said != k))
        assert row["precision"] == pytest.approx(sk.precision_score(true == k, said == k))


def test_classes_join_by_name_and_an_unknown_one_is_wrong():
    ours = scored([0, 1, 1], [[0, 0, 1], [1, 0, 0], [0, 1, 0]], ("a", "b"), ("B", "other", "A"))
    assert ours["accuracy"] == pytest.approx(2 / 3)
    assert ours["per_class"]["other"]["sensitivity"] is None


def test_a_flawless_result_still_has_an_interval():
    low, high = scored([0, 1] * 20, np.eye(2)[[0, 1] * 20], ("a", "b"))["intervals"]["accuracy"]
    assert (low, high) == (pytest.approx(0.9124, abs=1e-4), 1)  # Wilson's, for 40 of 40
