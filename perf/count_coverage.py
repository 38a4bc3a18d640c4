"""Whether a count's interval holds the true plasma share, and how many looks settle a call.

python perf/count_coverage.py                  # the PCMMD paper's errors, varied between patients
python perf/count_coverage.py <run> <class>    # a run's own test predictions, with that class as the plasma cell

Half of the patients have 1 to 10% of plasma cells, and half 10 to 45%.
"""

import os
import sys
from collections import Counter
from typing import NamedTuple

import numpy as np

from bench.clinical.review import NOT_A_CELL, ShownCell
from bench.clinical.tally import CountingRules, PhotoCount, Tally
from bench.runs.folder import RunFolder
from bench.runs.labels import labels_of
from bench.scoring.bootstrap import wilson
from bench.scoring.error_rates import UNSURE_SHARE, ErrorRates, as_counted, counted_records
from bench.scoring.marrow import ENOUGH_CELLS, TOO_FEW_CELLS, PlasmaShare

PAPER = np.array([[381, 7, 71], [37, 1378, 152]])  # true by called; the last column is misses
BARELY_TRAINED = np.array([[65, 20, 15], [28, 55, 17]])
WHITE_CELLS = {"neutrophil": 0.58, "lymphocyte": 0.3, "monocyte": 0.07, "eosinophil": 0.04, "basophil": 0.01}
WHITE_CELL_ERRORS = np.array(  # made up, for a model that names nine cells in ten rightly
    [[90, 1, 2, 2, 1, 4], [1, 84, 6, 1, 1, 7], [4, 14, 76, 1, 1, 4], [8, 1, 1, 85, 1, 4], [5, 6, 2, 2, 80, 5]]
)
FALSE_ALARMS = 0.02  # for each cell; the paper gives none
CELLS_IN_A_PHOTO = 20


class Cells(NamedTuple):
    """Each cell and false alarm. The class after the last is none: a false alarm's truth, and a miss's call."""

    true: np.ndarray
    called: np.ndarray
    scores: np.ndarray

    def until(self, calls, none, rng):
        """In a random order, as far as it takes for the model to count so many."""
        order = rng.permutation(len(self.true))
        order = order[: np.searchsorted(np.cumsum(self.called[order] != none), calls) + 1]
        return Cells(*(column[order] for column in self))


class Simulated:
    classes, plasma = ["plasma_cell", "non_plasma_cell"], 0

    def __init__(self, table=PAPER, spread=0.3, is_measured=True):
        self.table, self.spread, self.is_measured = table, spread, is_measured

    def rates(self, rng):
        """A patient's own: the odds of each error are multiplied by a log-normal factor."""
        odds = self.table * np.where(np.eye(*self.table.shape), 1, rng.lognormal(0, self.spread, self.table.shape))
        return odds / odds.sum(axis=1, keepdims=True)

    def patient(self, rng, share, calls):
        bounds = self.rates(rng).cumsum(axis=1)
        true = (rng.random(3 * calls) >= share).astype(int)
        called = (rng.random((len(true), 1)) > bounds[true]).sum(axis=1)
        alarms = rng.choice(2, rng.poisson(FALSE_ALARMS * len(true) * np.exp(rng.normal(0, self.spread))), p=[0.2, 0.8])
        true, called = np.append(true, np.full(len(alarms), 2)), np.append(called, alarms)
        scores = np.where(true == called, rng.beta(6, 2, len(true)), rng.beta(3, 3, len(true))).round(5)
        return Cells(true, called, scores).until(calls, 2, rng)

    def tally(self, rng):
        """After a new validation on ten patients of 200 cells."""
        patients = [self.patient(rng, true_share(rng), 200) for _ in range(10)]
        true, called, scores = map(np.concatenate, zip(*patients, strict=True))
        cuts = [float(np.quantile(scores[called == k], UNSURE_SHARE)) for k in range(2)]
        is_wrong, is_unsure = (true != called) & (called < 2), scores < np.append(cuts, 0)[called]
        errors = ErrorRates(
            classes=tuple(self.classes),
            has_boxes=True,
            by_patient=True,
            tables=[np.bincount(3 * one.true + one.called, minlength=9).reshape(3, 3).tolist() for one in patients],
            unsure_below=cuts,
            wrong_calls=(int((is_wrong & is_unsure).sum()), int((is_wrong & ~is_unsure).sum())),
        )
        errors = errors if self.is_measured else None
        return Tally(CountingRules(classes=self.classes, stated_roles={}, has_boxes=True, errors=errors))


class Real:
    """Patients are drawn from a run's test cells, and corrected by what its validation measured."""

    def __init__(self, path, plasma_class):
        run = RunFolder.of_finished(path)
        dataset, spec = labels_of(run, os.environ.get("BENCH_DATA", "data")), run.read_spec()
        counted = as_counted(run.read_predictions()["test"], spec)
        self.cells = Cells(*counted_records(dataset.split("test"), counted, dataset.classes).calls_and_misses()[1:])
        self.classes, self.plasma = list(dataset.classes), dataset.classes.index(plasma_class)
        roles = dict.fromkeys(self.classes, "nucleated_cell") | {plasma_class: "plasma_cell"}
        errors = run.read_errors()
        self._tally = Tally(
            CountingRules(classes=self.classes, stated_roles=roles, has_boxes=errors.has_boxes, errors=errors)
        )

    def patient(self, rng, share, calls):
        true, none = self.cells.true, len(self.classes)
        is_plasma, is_other = true == self.plasma, (true != self.plasma) & (true != none)
        weights = np.select([is_plasma, is_other], [share / is_plasma.sum(), (1 - share) / is_other.sum()])
        weights[true == none] = 1 / (true != none).sum()
        drawn = rng.choice(len(true), 3 * calls, p=weights / weights.sum())
        return Cells(*(column[drawn] for column in self.cells)).until(calls, none, rng)

    def tally(self, rng):
        return self._tally


def true_share(rng):
    return rng.uniform(0.01, 0.1) if rng.random() < 0.5 else rng.uniform(0.1, 0.45)


def outcome(marrows, shares):
    """Intervals that hold the truth, calls that are settled, those of them that are wrong, and the mean error."""
    held = [marrow.interval[0] <= share <= marrow.interval[1] for marrow, share in zip(marrows, shares, strict=True)]
    wrong = np.array([marrow.call == "diseased" for marrow in marrows]) != (np.array(shares) >= 0.1)
    settled = np.array([marrow.settled for marrow in marrows])
    errors = np.array([marrow.share for marrow in marrows]) - shares
    return {
        "holds": np.mean(held),
        "settled": settled.mean(),
        "wrong": (wrong & settled).sum() / max(settled.sum(), 1),
        "bias": errors.mean(),
        "its error": errors.std() / len(errors) ** 0.5,
    }


def unreviewed(model, calls, patients, seed=0):
    rng, marrows, raw, shares = np.random.default_rng(seed), [], [], []
    for number in range(patients):
        if number % 5 == 0:
            tally = model.tally(rng)
        shares.append(true_share(rng))
        called = model.patient(rng, shares[-1], calls).called
        counts = dict(zip(model.classes, np.bincount(called, minlength=len(model.classes)).tolist(), strict=False))
        marrows.append(tally([PhotoCount("", counts)]).result.marrow)
        raw.append(PlasmaShare.of(marrows[-1].plasma, marrows[-1].other))
    return outcome(marrows, shares) | {"uncorrected, holds": outcome(raw, shares)["holds"]}


def differential(model, cells, patients, seed=0):
    """How often each class's interval holds its true share, at worst, with no review."""
    rng, held, raw, classes = np.random.default_rng(seed), [], [], list(WHITE_CELLS)

    def patient(size):
        shares = rng.dirichlet(15 * np.array(list(WHITE_CELLS.values())))
        return shares, rng.multinomial(rng.multinomial(size, shares), model.rates(rng))

    for number in range(patients):
        if number % 5 == 0:
            tables = [np.pad(patient(200)[1], ((0, 1), (0, 0))).tolist() for _ in range(10)]
            unsure = {"unsure_below": [0] * len(classes), "wrong_calls": (0, 0)}
            errors = ErrorRates(classes=tuple(classes), has_boxes=True, by_patient=True, tables=tables, **unsure)
            tally = Tally(CountingRules(classes=classes, stated_roles={}, has_boxes=True, errors=errors))
        shares, table = patient(cells)
        result = tally([PhotoCount("", dict(zip(classes, table.sum(axis=0).tolist(), strict=False)))]).result
        found = list(zip(shares, result.differential.values(), strict=True))
        held.append([share.interval[0] <= true <= share.interval[1] for true, share in found])
        raw.append([np.searchsorted(wilson(share.raw_share, result.counted), true) == 1 for true, share in found])
    return {"holds": np.mean(held, axis=0).min(), "uncorrected, holds": np.mean(raw, axis=0).min()}


def review(tally, cells, most_looks=None):
    """Does as the page asks, until nothing is left to settle; or, whatever the call, for `most_looks`."""
    labels, (true, called, scores) = [*tally.rules.classes, NOT_A_CELL], cells
    photo_of, is_missed, checked = np.arange(len(true)) // CELLS_IN_A_PHOTO, called == len(labels) - 1, 0
    members = [np.flatnonzero((photo_of == photo) & ~is_missed).tolist() for photo in range(photo_of[-1] + 1)]
    photos = [[ShownCell(labels[called[at]], float(scores[at]), (at, 0, at, 0)) for at in found] for found in members]

    def answer(photo, position):
        cell = photos[photo][position]
        if not cell.review:
            label = labels[true[members[photo][position]]]
            photos[photo][position] = ShownCell(label, cell.score, cell.box, cell.label, "asked")

    while True:
        result, order, wants_photos = tally(
            [
                PhotoCount("", Counter(cell.label for cell in shown), cells=shown, is_checked=at < checked)
                for at, shown in enumerate(photos)
            ]
        )
        is_done = result.reviewed >= most_looks if most_looks else set(result.doubts) <= {TOO_FEW_CELLS}
        if is_done or checked == len(photos):
            return result
        if wants_photos or not order:
            for position in range(len(members[checked])):
                answer(checked, position)
            missed = true[(photo_of == checked) & is_missed]
            photos[checked] += [ShownCell(labels[label], None, review="picked") for label in missed]
            checked += 1
        else:
            for place in order[: max(3, result.reviewed // 10)]:
                answer(*place)


def manual_looks(is_plasma):
    """Cell by cell, under the same rule; None if all of them don't settle it."""
    plasma = np.cumsum(is_plasma)
    sizes = range(ENOUGH_CELLS, len(plasma) + 1, 5)
    return next((size for size in sizes if PlasmaShare.of(plasma[size - 1], size - plasma[size - 1]).settled), None)


def reviewed(model, calls, patients, seed=0):
    """Over the patients whom a manual count settles. Each cell of a photo that is gone over whole is a look."""
    rng, results, manual, shares = np.random.default_rng(seed), [], [], []
    while len(results) < patients:
        share = true_share(rng)
        cells = model.patient(rng, share, calls)
        if by_hand := manual_looks(cells.true[cells.true < len(model.classes)] == model.plasma):
            results.append(review(model.tally(rng), cells))
            manual.append(by_hand)
            shares.append(share)
    looks, manual = np.array([result.reviewed for result in results]), np.array(manual)
    return outcome([result.marrow for result in results], shares) | {
        "looks": looks.sum() / manual.sum(),
        "looks, where any": looks.sum() / max(manual[looks > 0].sum(), 1),
    }


def after_some_looks(model, calls, patients, looks=60, seed=0):
    """Of all patients, with no stopping rule: whether the order of the cells biases the share."""
    rng = np.random.default_rng(seed)
    shares = [true_share(rng) for _ in range(patients)]
    results = [review(model.tally(rng), model.patient(rng, share, calls), looks) for share in shares]
    return outcome([result.marrow for result in results], shares)


def show(name, trial, model, calls, patients):
    figures = ", ".join(f"{key} {value:.2%}" for key, value in trial(model, calls, patients).items())
    print(f"{name}, {calls} cells, {trial.__name__} ({patients} patients): {figures}", flush=True)


if __name__ == "__main__":
    models = {f"paper, spread {spread}": Simulated(spread=spread) for spread in (0.3, 0.6)}
    models = {" ".join(sys.argv[1:]): Real(*sys.argv[1:])} if sys.argv[1:] else models
    for name, model in models.items():
        for calls in (250, 500, 2000):
            show(name, unreviewed, model, 200 if calls == 250 else calls, 1000)
            show(name, reviewed, model, calls, 1000 if calls == 2000 else 200)  # there, a few patients take most looks
        show(name, after_some_looks, model, 500, 200)
    if not sys.argv[1:]:
        for cells in (200, 2000):
            show("white cells", differential, Simulated(WHITE_CELL_ERRORS), cells, 500)
        show("barely trained", unreviewed, Simulated(BARELY_TRAINED), 2000, 1000)
        for name, table in {"paper": PAPER, "barely trained": BARELY_TRAINED}.items():
            show(f"{name}, never measured", reviewed, Simulated(table, is_measured=False), 500, 100)
