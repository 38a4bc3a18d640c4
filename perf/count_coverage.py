"""Whether a count's interval holds the true plasma share, and how many looks settle a call.

python perf/count_coverage.py

The errors are the PCMMD paper's, and each patient's odds of each error are multiplied by a log-normal factor. Each
study validates on ten new patients of 200 cells.
"""

from collections import Counter

import numpy as np

from bench.clinical.review import NOT_A_CELL, ShownCell
from bench.clinical.tally import CountingRules, PhotoCount, Tally
from bench.scoring.error_rates import UNSURE_SHARE, ErrorRates
from bench.scoring.marrow import ENOUGH_CELLS, PlasmaShare

CLASSES = ["plasma_cell", "non_plasma_cell"]
LABELS = [*CLASSES, NOT_A_CELL]
PAPER = np.array([[381, 7, 71], [37, 1378, 152]])  # true by called; the last column is misses
CELLS_IN_A_PHOTO = 20
FOUND = 0.91  # calls for each true cell
FALSE_ALARMS = 0.02  # for each cell; the paper gives none


def patient(rng, share, cells, spread):
    """The true class, the call and the confidence of each cell and false alarm. Class 2 is none."""
    cells = round(cells / FOUND)
    odds = PAPER * np.where(np.eye(2, 3), 1, np.exp(rng.normal(0, spread, PAPER.shape)))
    true = (rng.random(cells) >= share).astype(int)
    called = (rng.random((cells, 1)) > (odds / odds.sum(axis=1, keepdims=True)).cumsum(axis=1)[true]).sum(axis=1)
    alarms = rng.choice(2, rng.poisson(FALSE_ALARMS * cells * np.exp(rng.normal(0, spread))), p=[0.2, 0.8])
    true, called = np.append(true, np.full(len(alarms), 2)), np.append(called, alarms)
    return true, called, np.where(true == called, rng.beta(6, 2, len(true)), rng.beta(3, 3, len(true))).round(5)


def true_share(rng):
    return rng.uniform(0.01, 0.1) if rng.random() < 0.5 else rng.uniform(0.1, 0.45)


def validated(rng, spread, patients=10):
    studies = [patient(rng, true_share(rng), 200, spread) for _ in range(patients)]
    true, called, scores = map(np.concatenate, zip(*studies, strict=True))
    cuts = [float(np.quantile(scores[called == k], UNSURE_SHARE)) for k in range(2)]
    is_wrong, is_unsure = (true != called) & (called < 2), scores < np.append(cuts, 0)[called]
    errors = ErrorRates(
        classes=tuple(CLASSES),
        has_boxes=True,
        by_patient=True,
        tables=[np.bincount(3 * true + called, minlength=9).reshape(3, 3).tolist() for true, called, _ in studies],
        unsure_below=cuts,
        wrong_calls=(int((is_wrong & is_unsure).sum()), int((is_wrong & ~is_unsure).sum())),
    )
    return Tally(CountingRules(classes=CLASSES, stated_roles={}, has_boxes=True, errors=errors))


def unreviewed(cells, spread, studies, seed=0):
    """The shares of intervals that hold the truth, of calls that are settled, and of those that are wrong."""
    rng, held, right = np.random.default_rng(seed), [], []
    for _ in range(studies):
        tally = validated(rng, spread)
        for share in (true_share(rng) for _ in range(5)):
            called = patient(rng, share, cells, spread)[1]
            marrow = tally([PhotoCount("", Counter(LABELS[k] for k in called if k < 2))]).result.marrow
            held.append(marrow.interval[0] <= share <= marrow.interval[1])
            if marrow.settled:
                right.append((marrow.call == "diseased") == (share >= 0.1))
    return np.mean(held), len(right) / len(held), 1 - np.mean(right or [1])


def review(tally, true, called, scores):
    """Does as the page asks, until the call is settled or all is seen. Returns the result and the number of looks."""
    photo_of = np.random.default_rng(0).permutation(len(true)) // CELLS_IN_A_PHOTO
    members = [np.flatnonzero((photo_of == photo) & (called < 2)).tolist() for photo in range(photo_of.max() + 1)]
    photos = [[ShownCell(LABELS[called[at]], float(scores[at]), (at, 0, at, 0)) for at in cells] for cells in members]
    checked = 0

    def answer(photo, position):
        cell = photos[photo][position]
        if not cell.review:
            label = LABELS[true[members[photo][position]]]
            photos[photo][position] = ShownCell(label, cell.score, cell.box, cell.label, "asked")

    while True:
        result, order, wants_photos = tally(
            [
                PhotoCount("", Counter(cell.label for cell in cells), cells=cells, is_checked=at < checked)
                for at, cells in enumerate(photos)
            ]
        )
        if result.settled or checked == len(photos):
            return result, result.reviewed
        if wants_photos or not order:
            for position in range(len(members[checked])):
                answer(checked, position)
            missed = true[(photo_of == checked) & (called == 2)]
            photos[checked] += [ShownCell(LABELS[label], None, review="picked") for label in missed]
            checked += 1
        else:
            for place in order[: max(3, result.reviewed // 10)]:
                answer(*place)


def manual_looks(true):
    """Cell by cell, under the same rule; None if all of them don't settle it."""
    plasma = np.cumsum(true[true < 2] == 0)
    sizes = range(ENOUGH_CELLS, len(plasma) + 1, 5)
    return next((size for size in sizes if PlasmaShare.of(plasma[size - 1], size - plasma[size - 1]).settled), None)


def reviewed(cells, spread, studies, seed=0):
    """Over the patients whom a manual count settles. Each cell of a photo that is gone over whole is a look."""
    rng, ours, manual, held, right, errors = np.random.default_rng(seed), [], [], [], [], []
    for _ in range(studies):
        share, tally = true_share(rng), validated(rng, spread)
        true, called, scores = patient(rng, share, cells, spread)
        if by_hand := manual_looks(true):
            result, looks = review(tally, true, called, scores)
            ours.append(looks)
            manual.append(by_hand)
            held.append(result.marrow.interval[0] <= share <= result.marrow.interval[1])
            errors.append(result.marrow.share - share)
            if result.settled:
                right.append((result.marrow.call == "diseased") == (share >= 0.1))
    return sum(ours) / sum(manual), len(right) / len(manual), 1 - np.mean(right), np.mean(held), np.mean(errors)


if __name__ == "__main__":
    print("| Spread | Cells | Holds | Settled | Wrong | Reviewed: looks | Settled | Wrong | Holds | Bias (points) |")
    for spread in (0.3, 0.6):
        for cells in (200, 500, 2000):
            *after, bias = reviewed(cells, spread, 200) if cells > 200 else [np.nan] * 5
            shares = " | ".join(f"{share:.1%}" for share in (*unreviewed(cells, spread, 200), *after))
            print(f"| {spread} | {cells} | {shares} | {100 * bias:+.2f} |", flush=True)
