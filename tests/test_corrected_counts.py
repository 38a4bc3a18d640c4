"""A share's interval carries the model's mistakes, and review takes them out. See also perf/count_coverage.py."""

import shutil
from collections import Counter

import msgspec
import numpy as np
import pytest
from count_coverage import (
    BARELY_TRAINED,
    PAPER,
    WHITE_CELL_ERRORS,
    Simulated,
    after_some_looks,
    differential,
    reviewed,
    unreviewed,
)
from helpers import folder_of, read_json, write
from scipy.stats import binomtest

import bench as cellbench
from bench.clinical.mitotic_range import HotspotCount
from bench.clinical.review import ShownCell
from bench.clinical.tally import CountingRules, PhotoCount, Tally
from bench.quality.judge import Verdict
from bench.runs.folder import RunFolder
from bench.runs.ready import READY
from bench.scoring.error_rates import ErrorRates

PLASMA, OTHER = MARROW = ("plasma_cell", "non_plasma_cell")


def error_rates(table, classes=MARROW, patients=10, **fields):
    """Each patient has this table, of true by called. Its last column is misses, and any further row false alarms."""
    table = np.pad(table, ((0, len(classes) + 1 - len(table)), (0, 0))).tolist()
    stored = {"has_boxes": True, "by_patient": True, "unsure_below": [0.5] * len(classes), "wrong_calls": (30, 14)}
    return ErrorRates(classes=classes, tables=[table] * patients, **stored | fields)


def result_of(counts, errors, cells=(), quality=None, is_checked=False, roles=None):
    rules = CountingRules(classes=list(counts), stated_roles=roles or {}, has_boxes=True, errors=errors)
    return Tally(rules)([PhotoCount("a", counts, cells=cells, is_checked=is_checked)], quality).result


@pytest.mark.parametrize(("table", "cells"), [(PAPER, 200), (PAPER, 2000), (BARELY_TRAINED, 2000)])
def test_the_interval_holds_the_true_share_and_settled_calls_are_right(table, cells):
    outcome = unreviewed(Simulated(table), cells, patients=100)
    assert outcome["holds"] >= 0.93 > outcome["uncorrected, holds"]
    assert outcome["wrong"] < 0.02
    assert (outcome["settled"] > 0.5) == (table is PAPER)


def test_review_settles_calls_with_a_third_of_the_looks():
    outcome = reviewed(Simulated(), 500, patients=30)
    assert (outcome["settled"] >= 0.9, outcome["wrong"]) == (True, 0)
    assert 0 < outcome["looks"] <= 1 / 3


def test_the_order_of_review_does_not_bias_the_share():
    outcome = after_some_looks(Simulated(BARELY_TRAINED), 300, patients=20, looks=20)
    assert abs(outcome["bias"]) < 2.5 * outcome["its error"]


def test_with_no_misses_the_share_is_rogan_and_gladens():
    marrow = result_of({PLASMA: 300, OTHER: 700}, error_rates([[80, 20, 0], [10, 90, 0]])).marrow
    assert (marrow.raw_share, marrow.share) == (0.3, pytest.approx((0.3 + 0.9 - 1) / (0.8 + 0.9 - 1)))


def test_a_differential_is_corrected_for_every_kind_of_mistake():
    table = np.array([[85, 5, 0, 10], [2, 70, 8, 20], [0, 25, 70, 5], [3, 6, 0, 0]])
    classes, true = ("neutrophil", "lymphocyte", "monocyte"), np.array([6000, 3000, 1000])
    called = true @ table[:3, :3] / 100 + true.sum() * table[3, :3] / 300
    shares = result_of(dict(zip(classes, called.round(), strict=True)), error_rates(table, classes)).differential
    assert [share.share for share in shares.values()] == pytest.approx([0.6, 0.3, 0.1], abs=1e-3)
    assert [share.count for share in shares.values()] == called.round().tolist()


def test_a_count_that_was_reviewed_whole_is_a_manual_count():
    cells = [ShownCell(label, 0.9, predicted=OTHER, review="asked") for label in [PLASMA] * 60 + [OTHER] * 240]
    for errors in (None, error_rates(BARELY_TRAINED)):
        result = result_of({PLASMA: 60, OTHER: 240}, errors, cells, is_checked=True)
        assert (result.marrow.share, result.settled) == (pytest.approx(0.2), True)
        assert result.marrow.interval == pytest.approx(binomtest(60, 300).proportion_ci(method="wilson"), abs=0.006)


def test_mending_the_cells_that_look_wrong_does_not_correct_twice():
    errors, mended = error_rates([[100, 0, 0], [10, 90, 0]]), ShownCell(OTHER, 0.9, predicted=PLASMA, review="picked")
    before = result_of({PLASMA: 280, OTHER: 720}, errors).marrow
    after = result_of({PLASMA: 240, OTHER: 760}, errors, [mended] * 40).marrow
    assert (before.share, after.share) == pytest.approx((0.2, 0.2))


def test_mending_cells_before_a_review_does_not_bias_it():
    """A fifth of the plasma calls are wrong. A person mends half of those, and then answers for 150 cells in turn."""
    rules = CountingRules(classes=list(MARROW), stated_roles={}, has_boxes=False)
    rng, shares = np.random.default_rng(0), []
    for _ in range(20):
        truth = [OTHER] * 100 + [PLASMA] * 400
        cells = [ShownCell(PLASMA, score) for score in rng.random(500).tolist()]
        cells[:50] = [ShownCell(OTHER, cell.score, None, PLASMA, "picked") for cell in cells[:50]]
        for _, at in Tally(rules)([PhotoCount("a", {PLASMA: 450, OTHER: 50}, cells=cells)]).review_order[:150]:
            cells[at] = ShownCell(truth[at], cells[at].score, None, PLASMA, "asked")
        photo = PhotoCount("a", Counter(cell.label for cell in cells), cells=cells)
        shares.append(Tally(rules)([photo]).result.marrow.share)
    assert np.mean(shares) == pytest.approx(0.8, abs=0.02)


def test_each_interval_of_a_differential_holds_its_share():
    outcome = differential(Simulated(WHITE_CELL_ERRORS), 200, patients=60)
    assert outcome["holds"] >= 0.93 > outcome["uncorrected, holds"]


@pytest.mark.parametrize(
    ("errors", "verdict", "doubt"),
    [
        (None, "accepted", "have not been measured"),
        (error_rates([[8, 0, 0], [0, 500, 0]], patients=1), "accepted", "too few cells"),
        (error_rates(PAPER), "outside", "preparation is outside"),
    ],
)
def test_an_unreviewed_call_is_not_settled_where_the_mistakes_are_unknown(errors, verdict, doubt):
    counts, quality = {PLASMA: 900, OTHER: 1100}, Verdict(verdict, verdict == "accepted", "a", 0.5, [], {}, 50, 9)
    assert result_of(counts, error_rates(PAPER)).settled
    result = result_of(counts, errors, quality=quality)
    assert (result.settled, result.is_corrected, result.marrow.share) == (False, False, 0.45)
    assert (doubt in result.doubts[0], "review" in result.advice[0]) == (True, True)


def test_a_runs_mistakes_are_known_only_as_they_were_measured(detector_run, smears, tmp_path):
    run, photos = RunFolder(shutil.copytree(detector_run, tmp_path / "run")), folder_of(smears) / "images/test"
    measured, validation = run.read_errors(), read_json(run.metrics)["val"]
    assert measured.cells([MARROW]).tolist() == [validation["cells"]]

    def result(**keys):
        return cellbench.load(run.path, **keys).predict(sorted(photos.iterdir())).patients["all"]

    write(run.errors, msgspec.json.encode(error_rates(PAPER)))
    assert result().is_corrected
    assert "another threshold" in result(threshold=0.01, qc=False).doubts[0]
    run.reference.unlink()
    assert "no quality reference" in result().doubts[0]
    write(run.errors, msgspec.json.encode(error_rates(PAPER).for_other_labs()))
    assert "other labs" in result().doubts[0]


def test_published_error_rates_are_totals_and_say_where_they_hold():
    published = error_rates(PAPER).for_other_labs()
    assert published.tables == [[[3810, 70, 710], [370, 13780, 1520], [0, 0, 0]]]
    assert error_rates(PAPER).after(published, [OTHER]).from_other_labs
    for file in READY.rglob("errors.json"):
        shipped = RunFolder(file.parent).read_errors()
        assert shipped == shipped.for_other_labs()


def hotspot(found, table=((90, 10), (10, 0))):
    errors = table and error_rates(table, ("mitosis",))
    return HotspotCount(found=found, mm2=2, cutoffs=(3.65, 7.3), classes=["mitosis"], errors=errors)


def test_the_mitotic_score_says_when_the_models_mistakes_could_change_it():
    assert [hotspot(found).range_after().scores for found in (1, 14, 40)] == [[1], [2, 3], [3]]
    assert hotspot(14).range_after().doubts == ["The model's mistakes could change the score to 3."]
    assert (hotspot(40).range_after().doubts, hotspot(16).range_after(confirmed=15).doubts) == ([], [])


def test_with_unknown_mistakes_only_confirmed_mitoses_settle_a_score():
    unknown = hotspot(40, None)
    assert (unknown.range_after().scores, unknown.range_after(confirmed=15).doubts) == ([1, 2, 3], [])
    assert unknown.range_after(confirmed=3, rejected=37).scores == [1, 2, 3]  # it may have missed any number


def test_a_hotspots_range_holds_its_true_count():
    rng, held = np.random.default_rng(0), []
    for true in rng.integers(2, 30, 100):
        missed, false_alarms = 0.25 * np.exp(rng.normal(0, 0.3, 2))
        found = rng.binomial(true, 1 - missed) + rng.poisson(false_alarms * true)
        possible = hotspot(int(found), ((75, 25), (25, 0))).range_after()
        held.append(possible.low <= true <= possible.high)
    assert np.mean(held) >= 0.93
