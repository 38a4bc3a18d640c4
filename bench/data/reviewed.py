"""Labels that a model made and a person went over. `reviewed.csv` says how far, photo by photo."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.core.dataset import Boxes, Dataset, Sample
from bench.core.errors import UserError, counted, some
from bench.core.files import digest_of
from bench.core.names import loose
from bench.data.cell_table import HEADINGS, box_layout, corners_in
from bench.data.name_index import NameIndex
from bench.data.table import Row, Table, read_table

REVIEWED, CONFIRMED = REVIEW_TABLES = ("reviewed.csv", "confirmed.csv")
REVIEWED_COLUMNS = ("file", "patient", "reviewed", "model_labels")
CONFIRMED_COLUMNS = ("file", "class", "x1", "y1", "x2", "y2")

_ANSWERS = {"": "no", "no": "no", "n": "no", "false": "no", "0": "no", "partly": "partly"}
_ANSWERS |= dict.fromkeys(("yes", "y", "true", "1", "x"), "yes")
_ADVICE = f"Correct their labels, or list them in {REVIEWED} with yes under `reviewed`."

Rows = dict[int, list[int]]  # the positions of each sample's rows


def labels_digest(names: Sequence[str], xyxy: object) -> str:
    """By which labels that were edited are told from the model's own. Its letter keeps it text in a spreadsheet."""
    corners = np.floor(np.reshape(np.asarray(xyxy, float), (-1, 4)) + 0.55).astype(int).tolist()
    return "m" + digest_of(sorted(zip(map(loose, names), corners or [[]] * len(names), strict=True)))[:11]


def with_reviews(dataset: Dataset, folder: Path) -> Dataset:
    """Once any photo has been reviewed, those that nobody has looked at are left out."""
    file, samples, unseen = folder / REVIEWED, [], []
    table, rows_of = _rows_by_sample(file, {name: [name] for name in REVIEWED_COLUMNS}, ("file", "reviewed"), dataset)
    confirmed = _confirmed_boxes(folder / CONFIRMED, dataset)
    for at, sample in enumerate(dataset.samples):
        rows = [table.rows[position] for position in rows_of[at]]
        answers = {_answer(row, sample, dataset.classes, f"{file}, line {line}") for line, row in rows} or {"no"}
        if len(answers) > 1:
            raise UserError(f"{file}, line {rows[-1][0]}: contradicts line {rows[0][0]} on {sample.id}. Keep one.")
        patient = rows[0][1].get("patient", "").removeprefix("'") if rows else None
        boxes = None if "yes" in answers else confirmed.get(at, np.zeros((0, 4)))
        samples.append(replace(sample, group=sample.group or patient or None, confirmed=boxes))
        if "no" in answers:
            unseen.append(sample.id)
    matched = {position for positions in rows_of.values() for position in positions}
    if strays := [row["file"] for at, (_, row) in enumerate(table.rows) if row["file"] and at not in matched]:
        dataset = dataset.noting(f"{REVIEWED} lists {counted(len(strays), 'photo')} not found here: {some(strays)}.")
    if (folder / "corrections" / REVIEWED).exists():
        dataset = dataset.noting(f"What was corrected in `review` is another dataset: {folder / 'corrections'}.")
    if len(unseen) == len(samples):
        return dataset.with_samples(samples).noting(f"All photos are model-labelled, and none is reviewed. {_ADVICE}")
    left_out = set(unseen)
    dataset = dataset.with_samples(sample for sample in samples if sample.id not in left_out)
    if unseen:
        return dataset.noting(
            f"{counted(len(unseen), 'photo')} that nobody reviewed left out: {some(unseen)}. {_ADVICE}"
        )
    return dataset


def _rows_by_sample(file: Path, columns: dict, needed: Sequence[str], dataset: Dataset) -> tuple[Table, Rows]:
    table = read_table(file, columns)
    if table.rows and (lacking := [name for name in needed if name not in table.rows[0][1]]):
        raise UserError(f"{file}: has no column {some(lacking)}. Its headings are {some(table.headings, 12)}.")
    paths = [os.path.relpath(sample.image.path, file.parent) for sample in dataset.samples]
    index, rows_of = NameIndex(paths, [row["file"] for _, row in table.rows]), defaultdict(list)
    for position, (line, row) in enumerate(table.rows):
        matches = index.matches(row["file"])
        if len(matches) > 1:
            raise UserError(f"{file}, line {line}: could mean {some(paths[at] for at in matches)}. Add its folder.")
        for at in matches:
            rows_of[at].append(position)
    return table, rows_of


def _answer(row: Row, sample: Sample, classes: Sequence[str], place: str) -> str:
    """Labels that differ from the model's have been gone over, whatever the row says."""
    answer = _ANSWERS.get(row["reviewed"].casefold())
    if answer is None:
        raise UserError(f"{place}: `reviewed` is {row['reviewed']!r}. Give yes, partly or no.")
    if answer != "no" or not row.get("model_labels"):
        return answer
    if isinstance(sample.labels, Boxes):
        digest = labels_digest([classes[label] for label in sample.labels.classes], sample.labels.xyxy)
    else:
        digest = labels_digest([classes[sample.label]], [])
    return "no" if digest == row["model_labels"].casefold() else "yes"


def _confirmed_boxes(file: Path, dataset: Dataset) -> dict[int, np.ndarray]:
    if not file.exists():
        return {}
    table, rows_of = _rows_by_sample(file, dict(HEADINGS), ("file", "x1", "y1", "x2", "y2"), dataset)
    corners = corners_in(table, box_layout(table, file), file) if table.rows else np.zeros((0, 4))
    return {at: corners[positions] for at, positions in rows_of.items()}
