"""Plain arrays as a dataset and its predictions, so that any model can be scored. Nothing here imports torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.dataset import Boxes, Dataset, ImageRef, Sample, Task
from bench.core.errors import UserError, some
from bench.core.predictions import Detections, Prediction, Predictions

_NO_IMAGE = ImageRef(Path(), (0, 0))


def from_arrays(
    predictions: Any, truth: Any, groups: Any = None, domains: Any = None, classes: Sequence[Any] | None = None
) -> tuple[Dataset, Predictions]:
    if not len(truth):
        raise UserError("truth is empty. Give a label for each image.")
    for name, given in {"predictions": predictions, "groups": groups, "domains": domains}.items():
        if given is not None and len(given) != len(truth):
            raise UserError(f"{name} has {len(given):,} rows, but truth has {len(truth):,}. Give one for each image.")
    names = None if classes is None else [str(name) for name in classes]
    task: Task = "detection" if isinstance(next(iter(truth)), Mapping) else "classification"
    names, labels, found = (_boxes if task == "detection" else _classes)(predictions, truth, names)
    ids = [f"{at:0{len(str(len(truth)))}}" for at in range(len(truth))]
    rows = zip(ids, labels, _names(groups, "groups", len(ids)), _names(domains, "domains", len(ids)), strict=True)
    samples = tuple(Sample(name, _NO_IMAGE, label, "test", group, domain) for name, label, group, domain in rows)
    dataset = Dataset("the given labels", task, tuple(names), samples)
    if groups is None:
        dataset = dataset.noting("No groups were given, so the intervals take every image as independent.")
    return dataset, Predictions(task, dataset.classes, dict(zip(ids, found, strict=True)))


def _array(values: Any, name: str, kind: type | None = None) -> np.ndarray:
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, kind)
    except (ValueError, TypeError) as error:
        raise UserError(f"{name} is not an array of numbers or names: {error}.") from error


def _names(values: Any, name: str, count: int) -> list[Any]:
    return [None] * count if values is None else [str(value) for value in _labels(values, name).tolist()]


def _labels(values: Any, name: str) -> np.ndarray:
    """Whole numbers, or else text."""
    labels = _array(values, name)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1:
        raise UserError(f"{name} has the shape {labels.shape}. Give one value for each row.")
    if missing := [at for at, label in enumerate(labels.tolist()) if str(label) in ("None", "nan", "<NA>")]:
        raise UserError(f"{name} has no value in row {some(missing)}. Fill it in, or leave those rows out.")
    labels = np.array(labels.tolist())
    is_whole = labels.dtype.kind in "biuf" and (labels == labels.astype(np.int64)).all()
    return labels.astype(np.int64 if is_whole else str)


def _indexed(
    labels: Sequence[np.ndarray], names: list[str] | None, count: int | None
) -> tuple[list[str], list[np.ndarray]]:
    """Numbers count the classes from 0, where they can. Other labels are sorted, as scikit-learn's are."""
    present = np.unique(np.concatenate([column for column in labels if len(column)] or [np.zeros(1, int)]))
    size = len(names) if names else count
    is_named = names is not None and set(map(str, present)) <= set(names)
    if size and not is_named and present.dtype.kind == "i" and present[0] >= 0 and present[-1] < size:
        return names or [str(index) for index in range(size)], list(labels)
    names = names or list(map(str, present))
    if unknown := sorted(set(map(str, present)) - set(names)):
        raise UserError(f"The labels hold {some(unknown)}, but classes are {names}. Add them there.")
    return names, [np.array([names.index(str(label)) for label in column], np.int64) for column in labels]


def _classes(predictions: Any, truth: Any, names: list[str] | None) -> tuple[list[str], list[Any], list[Prediction]]:
    true, predicted = _array(truth, "truth"), _array(predictions, "predictions")
    is_one_hot = true.ndim == 2 and true.shape[1] > 1 and np.isin(true, (0, 1)).all() and (true.sum(axis=1) == 1).all()
    true = _labels(true.argmax(axis=1) if is_one_hot else true, "truth")
    predicted = predicted[:, 0] if predicted.shape[1:] == (1,) else predicted
    if predicted.ndim == 1 and not (predicted.dtype.kind == "f" and (predicted % 1).any()):
        names, (true, chosen) = _indexed([true, _labels(predicted, "predictions")], names, None)
        return names, true.tolist(), list(np.eye(len(names))[chosen])
    probabilities = _probabilities(predicted)
    headings = [str(heading) for heading in getattr(predictions, "columns", [])]
    if not names and len(headings) == probabilities.shape[1] and set(map(str, true)) <= set(headings):
        names = headings
    names, (true,) = _indexed([true], names, probabilities.shape[1])
    if len(names) != probabilities.shape[1]:
        columns = probabilities.shape[1]
        raise UserError(f"predictions has {columns} columns, for the classes {names}. Name each column with classes=.")
    return names, true.tolist(), list(probabilities)


def _probabilities(predicted: np.ndarray) -> np.ndarray:
    values = _array(predicted, "predictions", float)
    values = np.column_stack([1 - values, values]) if values.ndim == 1 else values
    if values.ndim != 2:
        raise UserError(f"predictions has the shape {values.shape}. Give a row of probabilities for each image.")
    is_sound = (values >= 0).all(axis=1) & (np.abs(values.sum(axis=1) - 1) < 0.02)
    if not is_sound.all():
        row = int(np.argmin(is_sound))
        raise UserError(
            f"predictions, row {row}: these are no probabilities that add up to 1. Apply a softmax to logits."
        )
    return values


def _boxes(predictions: Any, truth: Any, names: list[str] | None) -> tuple[list[str], list[Any], list[Prediction]]:
    """Each image is a dict, as in torchvision and torchmetrics."""
    true = [_columns(image, f"truth[{at}]", scored=False) for at, image in enumerate(truth)]
    found = [_columns(image, f"predictions[{at}]", scored=True) for at, image in enumerate(predictions)]
    names, labels = _indexed([image.classes for image in (*true, *found)], names, None)
    cells = [Boxes.of(image.xyxy, classes) for image, classes in zip(true, labels, strict=False)]
    return (
        names,
        cells,
        [Detections.of(*image[:2], classes) for image, classes in zip(found, labels[len(true) :], strict=True)],
    )


def _columns(image: Any, place: str, scored: bool) -> Detections:
    keys = ("boxes", "labels", "scores") if scored else ("boxes", "labels")
    if not isinstance(image, Mapping) or not set(keys) <= image.keys():
        raise UserError(f"{place} must be a dict with {', '.join(keys)}.")
    boxes = _array(image["boxes"], place, float)
    labels = _labels(image["labels"], f"{place}['labels']")
    scores = _array(image["scores"], place, float) if scored else np.ones(len(labels))
    if boxes.size != 4 * len(labels) or scores.shape != labels.shape or not np.isfinite([*boxes.flat, *scores]).all():
        raise UserError(f"{place} needs four numbers and one label{' and score' if scored else ''} for each box.")
    boxes = boxes.reshape(-1, 4)
    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise UserError(f"{place}: a box is not x1, y1, x2, y2.")
    return Detections(boxes, scores, labels)
