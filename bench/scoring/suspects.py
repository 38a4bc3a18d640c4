"""The labels that are most likely wrong, going by predictions of models that didn't learn from them."""

from typing import NamedTuple

import numpy as np

from bench.scoring.classification import ClassificationRecords
from bench.scoring.detection import DetectionRecords
from bench.scoring.scorer import Records

NO_CELL = "no cell"


class Suspect(NamedTuple):
    image: int
    label: str
    suggested: str
    doubt: float  # from 0 to 1
    box: tuple[float, ...] = ()


def suspect_labels(records: Records) -> list[Suspect]:
    """The likeliest first."""
    suspects = _of_classes(records) if isinstance(records, ClassificationRecords) else _of_boxes(records)
    return sorted(suspects, key=lambda suspect: -suspect.doubt)


def _of_classes(records: ClassificationRecords) -> list[Suspect]:
    """Every image, by how far another class leads its own. Classes weigh alike, or a rare one would fill the top."""
    rows, classes = np.arange(len(records.true)), records.classes
    evened = records.probabilities / (np.bincount(records.true, minlength=len(classes)) + 1)
    evened /= evened.sum(axis=1, keepdims=True)
    own = evened[rows, records.true]
    evened[rows, records.true] = -1
    doubts = ((1 + evened.max(axis=1) - own) / 2).round(5).tolist()
    return [Suspect(at, classes[records.true[at]], classes[evened[at].argmax()], doubts[at]) for at in rows.tolist()]


def _of_boxes(records: DetectionRecords) -> list[Suspect]:
    """Confident detections of another class than the label's, or where there is no label."""
    matches, classes = records.matches, records.classes
    cell_of, false_alarms, _ = records.errors()
    on_cells = np.flatnonzero(cell_of >= 0)
    confused = on_cells[matches.found.classes[on_cells] != matches.cells.classes[cell_of[on_cells]]]
    return [
        Suspect(
            int(matches.found_image[at]),
            classes[matches.cells.classes[cell_of[at]]] if cell_of[at] >= 0 else NO_CELL,
            classes[matches.found.classes[at]],
            float(matches.found.scores[at]),
            tuple(matches.found.xyxy[at].tolist()),
        )
        for at in (*confused, *false_alarms)
    ]
