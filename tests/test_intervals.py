from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from false_positives import classification, false_claims
from helpers import sample, score_boxes
from interval_coverage import classified, coverage, detected
from scipy import stats
from sklearn import metrics as sk

from bench.core.dataset import Dataset
from bench.core.predictions import Predictions
from bench.core.protocol import Protocol
from bench.scoring.bootstrap import MIN_GROUPS, Resampling, Trials, student_quantile, wilson
from bench.scoring.classification import ClassificationRecords
from bench.scoring.detection import DetectionRecords
from bench.scoring.paired import ModelScores, holm
from bench.scoring.scorer import evaluate, summarise


@pytest.mark.parametrize("simulate", [classified, detected])
def test_intervals_cover_about_95_percent_with_the_fewest_patients(simulate):
    for ours, _ in coverage(simulate, MIN_GROUPS, trials=200, resamples=100, population=2000).values():
        assert 0.91 <= ours < 1


def test_the_formulas_equal_scipy():
    for freedom in (4, 4.5, 30, 4000):
        assert student_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), abs=1e-3)
    assert wilson(18 / 205, 205) == pytest.approx(tuple(stats.binomtest(18, 205).proportion_ci(method="wilson")))


@pytest.mark.parametrize(("patients", "tolerance"), [(3, 1e-5), (60, 2e-3)])
def test_weighted_scores_equal_scoring_the_resample_itself(patients, tolerance):
    """Exactly for short curves; long ones are thinned, so there it is each resample's deviation that must agree."""
    records = detected(np.random.default_rng(0), patients)
    resampling, matches = Resampling(records.samples, 5), records.matches
    weighted, whole = records.weighted(resampling.weights, resampling.group), records.scores()
    for row, weights in enumerate(resampling.weights):
        drawn = np.repeat(np.arange(patients), weights[resampling.group].astype(int))
        found = [matches.found.where(matches.found_image == at) for at in drawn]
        exact = DetectionRecords([records.samples[at] for at in drawn], found, "ab", Protocol()).scores()
        for name, values in weighted.overall.items():
            assert values[row] - values[0] == pytest.approx(exact[name] - whole[name], abs=tolerance)


def test_a_nearly_flawless_score_gets_the_interval_of_a_flawless_one():
    resampling = Resampling([sample(at, 0) for at in range(10)], 100)
    nearly = resampling.interval(0.99999, np.linspace(0.999, 1, 101), Trials(10))
    assert nearly == pytest.approx(resampling.interval(1.0, np.ones(101), Trials(10)), abs=1e-3)
    assert nearly[0] > 0.7


@pytest.mark.parametrize("seed", range(4))
def test_a_better_result_never_gets_a_lower_interval(seed):
    boxes = np.array([[20 * at, 0, 20 * at + 10, 10] for at in range(50)])
    missed_in_turn = np.random.default_rng(seed).permutation(500).reshape(10, 50)

    def scores(misses):
        found = [boxes[turns >= misses] for turns in missed_in_turn]
        predicted = [(kept, [0.9] * len(kept), [0] * len(kept)) for kept in found]
        return score_boxes([(boxes, [0] * 50)] * 10, predicted, ("a",), resamples=400)["test"]

    results = [scores(misses) for misses in (0, 1, 2, 10, 50, 200)]
    for metric in ("recall", "f1", "map50"):
        for better, worse in combinations(results, 2):
            if better[metric] > worse[metric]:  # AP moves in steps, so one miss and two score alike
                assert np.less_equal(worse["intervals"][metric], better["intervals"][metric]).all(), metric
    flawless = results[0]["intervals"]
    assert flawless["f1"][0] >= min(flawless["precision"][0], flawless["recall"][0]) > 0.98


def test_too_few_patients_give_their_own_scores_in_place_of_an_interval():
    summary = summarise(classified(np.random.default_rng(0), 4), Protocol())
    assert (summary.intervals, summary.groups, list(summary.breakdowns["group"])) == (None, 4, ["0", "1", "2", "3"])


def test_patients_are_resampled_whole_and_domains_are_scored_apart():
    samples = [sample(at, 0, group=str(at // 30), domain="AB"[at // 150]) for at in range(300)]
    probabilities = np.eye(2)[np.arange(300) // 150]  # right for five patients, wrong for the other five
    by_patient = summarise(ClassificationRecords(samples, probabilities, "ab"), Protocol())
    by_image = summarise(
        ClassificationRecords([replace(s, group=None) for s in samples], probabilities, "ab"), Protocol()
    )
    assert np.ptp(by_patient.interval("accuracy")) > 4 * np.ptp(by_image.interval("accuracy"))
    assert {name: row["accuracy"] for name, row in by_patient.breakdowns["domain"].items()} == {"A": 1, "B": 0}


def test_pairing_tells_apart_what_separate_intervals_cannot():
    dataset = Dataset("t", "classification", ("a", "b"), tuple(sample(at, 0) for at in range(400)))

    def scores(right):
        said = Predictions("classification", ("a", "b"), {str(at): np.eye(2)[int(at >= right)] for at in range(400)})
        return ModelScores([evaluate(dataset, {"test": said}, Protocol())], Protocol())

    better, worse = scores(210), scores(200)
    difference, (low, _) = better.minus(worse, "accuracy")
    assert better.interval("accuracy")[0] < worse.mean("accuracy")
    assert (difference, low > 0) == (0.025, True)


def test_a_p_value_is_near_the_paired_t_test_and_holm_is_as_in_r():
    rng = np.random.default_rng(0)
    dataset = Dataset("t", "classification", ("a", "b"), tuple(sample(at, 0, group=str(at // 20)) for at in range(800)))
    right = rng.random((2, 40, 20)) < [[[0.8]], [[0.76]]]

    def scores(hits):
        said = {str(at): np.eye(2)[int(not hit)] for at, hit in enumerate(hits.ravel())}
        evaluation = evaluate(dataset, {"test": Predictions("classification", ("a", "b"), said)}, Protocol(resamples=0))
        return ModelScores([evaluation], Protocol())

    first, second = map(scores, right)
    assert first.p_value(second, "accuracy") == pytest.approx(stats.ttest_rel(*right.mean(axis=2)).pvalue, abs=0.02)
    assert first.p_value(first, "accuracy") == 1
    assert holm([0.01, 0.04, None, 0.03, 0.005]) == pytest.approx([0.03, 0.06, None, 0.06, 0.02])


def test_resampled_scores_by_class_equal_scikit_learn_with_weights():
    samples, (probabilities,) = classification(np.random.default_rng(0), 10, 1)
    records, resampling = ClassificationRecords(samples, probabilities, "ab"), Resampling(samples, 3)
    by_class = records.weighted(resampling.weights, resampling.group).by_class
    for row, weights in enumerate(resampling.weights[:, resampling.group]):
        expected = {
            "auroc": sk.roc_auc_score(records.true, probabilities[:, 1], sample_weight=weights),
            "sensitivity": sk.recall_score(records.true, records.predicted, sample_weight=weights),
            "precision": sk.precision_score(records.true, records.predicted, sample_weight=weights),
        }
        assert {name: by_class[name][row, 1] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_equal_models_are_seldom_told_apart():
    assert max(false_claims(classification, 12, studies=60, resamples=100, population=1500).values()) < 0.12
