"""Predictions as a table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.core.dataset import Dataset, Sample
from bench.core.errors import UserError, counted, some
from bench.core.names import positions_in
from bench.core.predictions import Detections, Prediction, Predictions
from bench.data.cell_table import are_shares, box_layout, corners_in, is_blank, number_in, read_cell_table, whole
from bench.data.name_index import NameIndex
from bench.data.table import Row

_PREDICTED = ("predicted", "prediction", "pred", "predicted class", "predicted label", "pred label", "y pred")
_SCORE = ("score", "confidence", "conf", "probability", "prob")
_SELDOM = 0.1  # a flawless model's decision rule overrules fewer of its scores than this


def read_table_predictions(file: Path, dataset: Dataset, split: str) -> Predictions:
    """Boxes with scores; or for each image its class, or the probability of every class."""
    samples, classes = dataset.split(split), dataset.classes
    further = {f"p {name}": [f"p_{name}", f"prob_{name}", f"probability_{name}", name] for name in classes}
    table = read_cell_table(file, {}, {"predicted": _PREDICTED, "score": _SCORE, **further})
    if "file" not in table.rows[0][1]:
        raise UserError(f"{file}: has no column `file`. Name the one that holds the images so.")
    rows = [row | {"label": row["predicted"]} if "predicted" in row else row for _, row in table.rows]
    places = [f"{file}, line {line}" for line, _ in table.rows]
    owners = samples_named([row["file"] for row in rows], places, samples, split)
    layout = box_layout(table, file)
    if bool(layout) != (dataset.task == "detection"):
        raise UserError(f"{file}: has {'' if layout else 'no '}boxes, but {dataset.name} is for {dataset.task}.")
    if layout:
        return _boxes(corners_in(table, layout, file), rows, places, owners, samples, dataset)
    images: dict[str, Prediction] = {}
    calls = {}
    for row, place, at in zip(rows, places, owners, strict=True):
        if samples[at].id in images:
            raise UserError(f"{place}: lists {row['file']} again. Keep one row for each image.")
        images[samples[at].id] = _probabilities(row, classes, place)
        # Beside probabilities, a column called `label` may as well hold the truth.
        if not any(key.startswith("p ") for key in row) or "predicted" in row or "score" in row:
            calls[samples[at].id] = _class_of(row, classes, place) if "label" in row else None
    if missing := [sample.id for sample in samples if sample.id not in images]:
        raise UserError(f"{file}: lacks {counted(len(missing), f'{split} image')}: {some(missing)}.")
    found = Predictions("classification", classes, images, {name: k for name, k in calls.items() if k is not None})
    if "predicted" not in rows[0] and _repeats_the_labels(found, samples):
        raise UserError(
            f"{file}: its classes seem to be the labels, since all are right though the scores speak against them. "
            f"Head the model's classes `predicted`, or each probability with its class, as in `p_{classes[-1]}`."
        )
    return found


def _repeats_the_labels(found: Predictions, samples: Sequence[Sample]) -> bool:
    """As a table of `label` and the positive class's `probability` does."""
    if any(found.call(sample.id) != sample.label for sample in samples):
        return False
    is_outscored = [np.asarray(found.images[sample.id]).argmax() != sample.label for sample in samples]
    return bool(np.mean(is_outscored) > _SELDOM)


def samples_named(names: Sequence[str], places: Sequence[str], samples: Sequence[Sample], split: str) -> list[int]:
    index, known = NameIndex([sample.id for sample in samples], set(names)), dict[str, int]()
    for name, place in zip(names, places, strict=True):
        if name not in known:
            found = index.matches(name)
            if len(found) > 1:
                raise UserError(f"{place}: {name} could be {some(samples[at].id for at in found)}. Add its folder.")
            if not found:
                raise UserError(
                    f"{place}: {name!r} is not among the {split} images, such as {samples[0].id}. See split=."
                )
            known[name] = found[0]
    return [known[name] for name in names]


def _boxes(
    corners: np.ndarray,
    rows: Sequence[Row],
    places: Sequence[str],
    owners: Sequence[int],
    samples: Sequence[Sample],
    dataset: Dataset,
) -> Predictions:
    boxed = np.flatnonzero(~np.isnan(corners[:, 0])).tolist()
    if "score" not in rows[0]:
        raise UserError(f"{places[0]}: has no score, by which AP ranks boxes. Add a column `score`, from 0 to 1.")
    image = np.array(owners)[boxed]
    sizes = np.array([sample.size * 2 for sample in samples])[image] if are_shares(corners) else 1
    scores = [_fraction(rows[at]["score"], places[at]) for at in boxed]
    found = Detections.of(
        corners[boxed] * sizes, scores, [_class_of(rows[at], dataset.classes, places[at]) for at in boxed]
    )
    order = np.argsort(image, kind="stable")
    parts = np.split(order, np.bincount(image, minlength=len(samples)).cumsum()[:-1])
    return Predictions(
        "detection", dataset.classes, {sample.id: found.where(parts[at]) for at, sample in enumerate(samples)}
    )


def _class_of(row: Row, classes: Sequence[str], place: str) -> int:
    if "label" not in row and len(classes) == 1:
        return 0
    name = whole(row.get("label", ""))
    position = int(positions_in(classes, [name])[0])
    if position < 0:
        raise UserError(
            f"{place}: its class {name!r} is not one of {', '.join(classes)}. Give those names under `class`."
        )
    return position


def _fraction(text: str, place: str) -> float:
    value = number_in(text, place)
    if not 0 <= value <= 1:
        raise UserError(f"{place}: {text} is no score from 0 to 1. Give probabilities, not logits or percentages.")
    return value


def _probabilities(row: Row, classes: Sequence[str], place: str) -> np.ndarray:
    given = np.array([_fraction(row[f"p {name}"], place) if f"p {name}" in row else np.nan for name in classes])
    if np.isnan(given).all():  # the rest of the score is spread over the other classes
        score = 1.0 if is_blank(row.get("score", "")) else _fraction(row["score"], place)
        given[_class_of(row, classes, place)] = score
    elif np.isnan(given).sum() > 1:
        raise UserError(f"{place}: has probabilities of only some classes. Add a column p_<class> for each.")
    given[np.isnan(given)] = max(0, 1 - np.nansum(given)) / max(1, np.isnan(given).sum())
    if abs(given.sum() - 1) > 0.02:
        raise UserError(f"{place}: its probabilities add up to {given.sum():.2f}. They should add up to 1.")
    return given / given.sum()
