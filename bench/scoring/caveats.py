"""What a reader of the headline scores must also be told."""

import numpy as np

from bench.core.errors import some
from bench.scoring.detection import DetectionRecords
from bench.scoring.metrics import SplitScores

_SUSPECT_FLOOR = 0.02
_FEW_CELLS = 10
_HARDLY_ANY = 0.02  # of the cells


def caveats(scores: SplitScores) -> list[str]:
    """One common class can carry a pooled score."""
    assert scores.confusion
    table, classes = np.array(scores.confusion.true_by_predicted), list(scores.breakdowns["class"])
    labelled = [at for at in range(len(classes)) if table[at].any()]
    given = np.flatnonzero(table.any(axis=0))
    if len(table) == len(classes) and len(given) == 1 < len(labelled):
        return [f"It calls every image {classes[given[0]]}."]
    never = [classes[at] for at in labelled if not table[at, at]]
    if never and len(labelled) > 1:
        return [f"It never finds {len(never)} of the {len(labelled)} classes: {some(never, 6)}."]
    return []


def class_notes(scores: SplitScores) -> list[str]:
    cells = {name: row["cells"] or 0 for name, row in scores.breakdowns["class"].items()}
    predicted = {name for name, row in scores.breakdowns["class"].items() if row.get("detections")}
    notes = []
    if rare := [f"{name} ({count})" for name, count in cells.items() if 0 < count < _FEW_CELLS]:
        notes.append(f"Few test cells, yet a full share of each mean over classes: {some(rare, 6)}.")
    if unlabelled := [name for name, count in cells.items() if not count and name in predicted]:
        notes.append(f"Predicted, but not in the test labels, so always a false alarm: {some(unlabelled, 6)}.")
    if untested := [name for name, count in cells.items() if not count and name not in predicted]:
        notes.append(f"No test cells, so no score says whether the model finds them: {some(untested, 6)}.")
    return notes


def outside_notes(records: object) -> list[str]:
    """For another tool's boxes: they may be in other units, or only the confident ones may have been saved."""
    if not isinstance(records, DetectionRecords) or not len(records.matches.found.scores):
        return []
    matches = records.matches
    if len(np.unique(matches.pairs.cell)) < _HARDLY_ANY * len(matches.cells) and not records.gain.any():
        return ["Hardly a box lies on a labelled cell. Check that the boxes are in each image's original pixels."]
    hits, lowest = np.count_nonzero(matches.claimed[0] >= 0), matches.found.scores[-1]
    if lowest < _SUSPECT_FLOOR or hits in (0, len(matches.cells)):
        return []
    return [
        f"The predictions seem cut at confidence {lowest:.2f}: none scores lower. That lowers mAP. "
        "Export them again with a floor of 0.001."
    ]
