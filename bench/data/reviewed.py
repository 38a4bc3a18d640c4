"""Labels that a model made and a person went over. `reviewed.csv` says how far, photo by photo."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.core.dataset import Boxes, Dataset, Sample
from bench.core.errors import UserError, counted, some
from bench.core.files import digest_of
from bench.core.names import loose
from bench.data.cell_table import box_layout, corners_in, read_cell_table
from bench.data.name_index import NameIndex
from bench.data.table import Row, read_table

REVIEWED, CONFIRMED = REVIEW_TABLES = ("reviewed.csv", "confirmed.csv")
REVIEWED_COLUMNS = ("file", "patient", "reviewed", "model_labels")
CONFIRMED_COLUMNS = ("file", "class", "x1", "y1", "x2", "y2")

_ANSWERS = {"": "no", "no": "no", "n": "no", "false": "no", "0": "no", "partly": "partly"}
_ANSWERS |= dict.fromkeys(("yes", "y", "true", "1", "x"), "yes")


def labels_digest(names: Sequence[str], xyxy: object) -> str:
    """By which labels that were edited are told from the model's own. Its letter keeps it text in a spreadsheet."""
    corners = np.floor(np.reshape(np.asarray(xyxy, float), (-1, 4)) + 0.55).astype(int).tolist()
    return "m" + digest_of(sorted(zip(map(loose, names), corners, strict=True)))[:11]


def with_reviews(dataset: Dataset, folder: Path) -> Dataset:
    """Once any photo has been reviewed, those that nobody has looked at are left out."""
    table = read_table(folder / REVIEWED, {name: [name] for name in REVIEWED_COLUMNS})
    index = NameIndex([sample.id for sample in dataset.samples], [row.get("file", "") for _, row in table.rows])
    rows = {at: (line, row) for line, row in table.rows for at in index.matches(row.get("file", ""))}
    confirmed, samples, unseen = _confirmed_boxes(folder / CONFIRMED), [], []
    for at, sample in enumerate(dataset.samples):
        line, row = rows.get(at, (0, {"reviewed": "yes"}))  # a photo that the user has added
        answer = _answer(row, sample, dataset.classes, f"{folder / REVIEWED}, line {line}")
        boxes = None if answer == "yes" else np.reshape(confirmed.get(row["file"], []), (-1, 4))
        samples.append(replace(sample, group=sample.group or row.get("patient") or None, confirmed=boxes))
        if answer == "no":
            unseen.append(sample.id)
    advice = f"Correct their labels, or put yes under `reviewed` in {REVIEWED}."
    if len(unseen) == len(samples):
        return dataset.with_samples(samples).noting(f"All photos are model-labelled, and none is reviewed. {advice}")
    left_out = set(unseen)
    dataset = dataset.with_samples(sample for sample in samples if sample.id not in left_out)
    if unseen:
        return dataset.noting(
            f"{counted(len(unseen), 'photo')} that nobody reviewed left out: {some(unseen)}. {advice}"
        )
    return dataset


def _answer(row: Row, sample: Sample, classes: Sequence[str], place: str) -> str:
    answer = _ANSWERS.get(row.get("reviewed", "").casefold())
    if answer is None:
        raise UserError(f"{place}: `reviewed` is {row['reviewed']!r}. Give yes, partly or no.")
    if answer == "no" and row.get("model_labels") and isinstance(sample.labels, Boxes):
        digest = labels_digest([classes[label] for label in sample.labels.classes], sample.labels.xyxy)
        return "no" if digest == row["model_labels"].casefold() else "yes"
    return answer


def _confirmed_boxes(file: Path) -> dict[str, list[np.ndarray]]:
    by_photo = defaultdict(list)
    if file.exists() and file.read_bytes().strip().count(b"\n"):
        table = read_cell_table(file, {})
        for (_, row), box in zip(table.rows, corners_in(table, box_layout(table, file), file), strict=True):
            by_photo[row.get("file", "")].append(box)
    return by_photo
