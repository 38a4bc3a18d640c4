"""Another tool's predictions. Where they fit the labels only by another convention, that is said and none scored."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from bench.core.dataset import Dataset, Sample
from bench.core.errors import UserError
from bench.core.names import positions_in
from bench.core.parallel import evenly
from bench.core.predictions import Predictions
from bench.data.cell_table import TABLE_SUFFIXES
from bench.data.foreign import MIDOG_POINTS, formats_in
from bench.data.midog_points import read_midog_points
from bench.data.prediction_files import Conventions, PredictionFile
from bench.data.table_predictions import read_table_predictions
from bench.scoring.matching import match

_SAMPLED_IMAGES = 40
_GOOD_FIT, _LEAST_FIT, _TIMES_BETTER = 0.6, 0.2, 1.6  # shares of the cells that are found


def read_outside_predictions(path: str, dataset: Dataset, split: str, conventions: Conventions) -> Predictions:
    location = Path(path).expanduser()
    if location.suffix.lower() in TABLE_SUFFIXES:
        return read_table_predictions(location, dataset, split)
    if are_midog_points(path):
        return read_midog_points(location, dataset, split)
    file = PredictionFile(location, dataset, split)
    if file.ready:
        return file.ready
    if len(file.bboxes) and np.abs(file.bboxes).max() <= 1.5:
        raise UserError(f"{path}: its boxes are shares of the image, from 0 to 1. Multiply them by its size in pixels.")
    sampled = evenly([sample for sample in file.samples if len(sample.boxes)], _SAMPLED_IMAGES)
    try:
        predictions = file.joined(conventions)
    except UserError:
        _refuse_if_another_fits(file, conventions, sampled, 0)
        raise
    fit = _fit(predictions, sampled, dataset)
    if fit < _GOOD_FIT:
        _refuse_if_another_fits(file, conventions, sampled, fit)
    return predictions


def are_midog_points(path: str) -> bool:
    return MIDOG_POINTS in formats_in(Path(path).expanduser())


def _refuse_if_another_fits(file: PredictionFile, given: Conventions, sampled: Sequence[Sample], fit: float) -> None:
    fits = {}
    for conventions, cause in _alternatives(given):
        with suppress(UserError):
            fits[cause] = _fit(file.joined(conventions), sampled, file.dataset)
    best = max(fits, key=fits.__getitem__, default="")
    if best and fits[best] >= max(_LEAST_FIT, _TIMES_BETTER * fit):
        raise UserError(f"{file.path}: finds {fits[best]:.0%} of the cells, in place of {fit:.0%}, if {best}")


def _alternatives(given: Conventions) -> Iterator[tuple[Conventions, str]]:
    """Only for what the user has left open."""
    if given.first_class_id is None:
        for first in (0, 1):
            cause = f"its category ids count from {first}. Say so with first_class_id={first}."
            yield replace(given, first_class_id=first), cause
    if given.image_ids is None:
        cause = "image_id is the number in each file's name, not the truth's id. Say so with image_ids=stems."
        yield replace(given, image_ids="stems"), cause
    if given.box_format is None:
        for name, meaning in (("xyxy", "x1, y1, x2, y2"), ("cxcywh", "the centre, width and height")):
            yield replace(given, box_format=name), f"bbox is {meaning}. Say so with box_format={name}."


def _fit(predictions: Predictions, samples: Sequence[Sample], dataset: Dataset) -> float:
    """The share of the cells that the best boxes find, taking twice as many boxes as there are cells."""
    if not samples:
        return 1.0
    classes, best = positions_in(dataset.classes, predictions.classes), []
    for sample, found in zip(samples, predictions.detections([sample.id for sample in samples]), strict=True):
        found = found.where(np.argsort(-found.scores, kind="stable")[: 2 * len(sample.boxes)])
        best.append(found._replace(classes=classes[found.classes]))
    matches = match([sample.boxes for sample in samples], best)
    return np.count_nonzero(matches.claimed[0] >= 0) / max(1, len(matches.cells))
