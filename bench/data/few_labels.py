"""The labels that `adapt` learns from: in a run's classes, dealt into folds, and as each of its stages needs them.

A sample's `split` is its fold. One that the run has learnt from already is `leaked`, and is never scored.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.core.dataset import Boxes, Dataset, Sample, class_counts
from bench.core.errors import UserError, counted, some
from bench.core.geometry import box_iou
from bench.core.names import loose, positions_in
from bench.data.class_map import in_classes_of, map_labels
from bench.data.copies import Seen, Signatures, marked_as_leaked
from bench.data.crops import crops_of
from bench.data.splits import blocks, partition

LEAST_JUDGED = 5  # cells of a class
_SAME_BOX = 0.8  # IoU; a table and a label file round the corners differently


def is_confirmed(sample: Sample) -> np.ndarray:
    """Of each box, whether a person stands behind it."""
    if sample.confirmed is None:
        return np.ones(len(sample.boxes), bool)
    return np.asarray((box_iou(sample.boxes.xyxy[:, None], sample.confirmed) >= _SAME_BOX).any(axis=1))


def confirmed_cells(sample: Sample) -> Boxes:
    return sample.boxes[is_confirmed(sample)].cells


def reviewed_only(dataset: Dataset) -> Dataset:
    """Without the images on which nobody has confirmed anything."""
    samples = [
        sample
        for sample in dataset.samples
        if sample.labels is not None
        and (sample.confirmed is None or (dataset.task == "detection" and is_confirmed(sample).any()))
    ]
    if not any(len(sample.class_indices) for sample in samples):
        raise UserError(
            f"{dataset.name} has no label that a person has given or confirmed, and a model cannot learn from its own "
            "guesses. Go over some photos with `review`, or correct their label files."
        )
    return dataset.with_samples(samples)


def classes_lacked(dataset: Dataset, classes: Sequence[str]) -> list[str]:
    """Those with labelled cells that are not among these."""
    cells = class_counts(dataset.samples, len(dataset.classes)).sum(axis=0)
    return [dataset.classes[k] for k in np.flatnonzero((cells > 0) & (positions_in(classes, dataset.classes) < 0))]


def in_classes(dataset: Dataset, classes: Sequence[str], renamed: dict[str, str] | None = None) -> Dataset:
    """With exactly these classes; cells of any other are dropped."""
    known = set(map(loose, classes))
    class_map: dict[str | int, str | None] = {name: None for name in dataset.classes if loose(name) not in known}
    class_map.update((renamed or {}).items())
    return in_classes_of(map_labels(dataset, class_map), classes)


def as_cells(dataset: Dataset, margin: float) -> Dataset:
    """Each confirmed cell, cut out. It keeps `confirmed`, as cells that were picked for review give no error rates."""
    crops = (crop for sample in dataset.samples for crop in crops_of(sample, confirmed_cells(sample), margin))
    samples = (replace(crop, unlabelled=(), radius=None) for crop in crops)
    return replace(dataset, task="classification").with_samples(samples)


def in_folds(dataset: Dataset, seen: Seen, folds: int, seed: int) -> Dataset:
    """By patient where there are several; copies of a photo stay together."""
    signatures = Signatures(dataset.samples)
    known, links = signatures.known_to(seen), [copy.ids for copy in signatures.copies()]
    dataset = marked_as_leaked(dataset, known)
    new = [sample for sample in dataset.samples if not sample.leaked]
    if known and not new:
        raise UserError(
            f"The run has learnt from every image of {dataset.name}, so none can show whether adapting helps. Give new "
            "photos, or adapt the run that this one was adapted from."
        )
    if known:
        dataset = dataset.noting(
            f"{counted(len(known), 'image')} that the run knows already: learnt from, but not scored ({some(known)})."
        )
    if len(set(blocks(new, links))) < 2 or not any(sample.group for sample in new):
        dataset = dataset.with_samples(replace(sample, group=None) for sample in dataset.samples)
        dataset = dataset.noting(
            "The folds go by image, as the labels don't name several patients. New patients may score lower."
        )
    block = dict(zip((sample.id for sample in dataset.samples), blocks(dataset.samples, links).tolist(), strict=True))
    new = [sample for sample in dataset.samples if not sample.leaked]
    count = min(folds, len({block[sample.id] for sample in new}))
    if count < 2:
        raise UserError(
            f"{dataset.name} has one new labelled image. It takes two to check the result; twenty are good."
        )
    by_block = [replace(sample, group=str(block[sample.id])) for sample in new]
    parts = partition(by_block, [1 / count] * count, len(dataset.classes), seed)
    fold_of = {block[sample.id]: str(number) for number, part in enumerate(parts, start=1) for sample in part}
    return dataset.with_samples(replace(sample, split=fold_of.get(block[sample.id])) for sample in dataset.samples)


def rare_classes(dataset: Dataset) -> list[int]:
    """In a mean over classes, one cell of these would outweigh many of the others. With no others, there are none."""
    cells = class_counts(dataset.samples, len(dataset.classes)).sum(axis=0)
    return np.flatnonzero((cells > 0) & (cells < LEAST_JUDGED)).tolist() if cells.max() >= LEAST_JUDGED else []


def without_rare_classes(dataset: Dataset) -> list[Sample]:
    rare = rare_classes(dataset)
    if dataset.task == "classification":
        return [sample for sample in dataset.samples if sample.label not in rare]
    return [replace(sample, labels=sample.boxes[~np.isin(sample.boxes.classes, rare)]) for sample in dataset.samples]


def held_out(dataset: Dataset) -> Dataset:
    """What is scored, as a validation split. Whatever is found on a box that nobody confirmed is not right or wrong."""
    samples = []
    for sample in dataset.samples:
        if sample.confirmed is not None and dataset.task == "detection":
            sure, every_class = is_confirmed(sample), range(len(dataset.classes))
            guesses = sample.boxes.xyxy[~sure]
            ignored = [Boxes.of(guesses, [k] * len(guesses), [True] * len(guesses)) for k in every_class]
            sample = replace(sample, labels=Boxes.joined([sample.boxes[sure], *ignored]))
        if not sample.leaked:
            samples.append(replace(sample, split="val"))
    return dataset.with_samples(samples)
