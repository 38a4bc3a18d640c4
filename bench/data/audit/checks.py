"""What is wrong with a dataset, before any training."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.dataset import SPLITS, Boxes, Dataset, Sample, class_counts
from bench.core.errors import UserError
from bench.core.geometry import area, box_iou
from bench.data.audit.overlaps import OVERVIEW, copies_and_views
from bench.data.collector import finding_counts
from bench.data.copies import Copy, whole_images
from bench.data.layout import Layout
from bench.data.loading import read_dataset
from bench.data.settings import DataSource
from bench.imaging.cache import ImageCache
from bench.imaging.signature import THUMBNAIL

AUDIT_FORMAT = 1
UNSPLIT = "unsplit"


@dataclass(frozen=True)
class Audit:
    dataset: Dataset
    summary: dict[str, Any]  # audit.json
    pairs: dict[str, list[Copy]]  # the pairs that it lists, by its keys
    sides: dict[str, np.ndarray]  # by class, the root of each box's area in pixels


class _Forgiving(Layout):
    """Gives an unreadable image a size, so that reading goes on; decoding it names it later."""

    def _size(self, path: Path, name: str) -> tuple[int, int]:
        try:
            return super()._size(path, name)
        except UserError:
            return 1, 1


def audit(source: DataSource, against: DataSource | None = None) -> Audit:
    """On the splits that the files give. Those that training makes keep patients and copies together."""
    dataset = read_dataset(source, kind=_Forgiving)
    images, unreadable = _readable(dataset)
    other = read_dataset(against, kind=_Forgiving) if against else None
    foreign = [replace(image, id=f"{other.name}: {image.id}") for image in _readable(other)[0]] if other else []
    audited_ids, copies = {sample.id for sample in images}, copies_and_views([*images, *foreign])
    inner = [copy for copy in copies if copy.second.id in audited_ids]
    pairs = {
        "copies_across_splits": [copy for copy in inner if copy.first.split != copy.second.split],
        "conflicting_labels": [copy for copy in inner if not source.dataset.labels.crops and _conflict(copy)],
        "copies_within_splits": [copy for copy in inner if copy.first.split == copy.second.split],
    }
    if other:
        pairs["reused"] = [
            copy for copy in copies if copy.first.id in audited_ids and copy.second.id not in audited_ids
        ]
    by_split = {name or UNSPLIT: samples for name in (*SPLITS, None) if (samples := dataset.split(name))}
    sides = _cell_sides(dataset.with_samples(s for s in dataset.samples if s.image_id in audited_ids))
    summary = {
        "format": AUDIT_FORMAT,
        "dataset": dataset.name,
        "against": other and other.name,
        "synthetic": dataset.synthetic,
        "splits": {name: _split_counts(samples, dataset.classes) for name, samples in by_split.items()},
        "box_sizes": {name: _spread(of_class) for name, of_class in sides.items()},
        "empty": [s.id for s in dataset.samples if isinstance(s.labels, Boxes) and not len(s.labels.cells)],
        "notes": dataset.notes,
        "finding_counts": finding_counts(dataset.findings),
        "findings": dataset.findings,
        "unreadable": unreadable,
        "shared_groups": _shared_groups(dataset.samples),
        **{key: [_described(copy) for copy in found] for key, found in pairs.items()},
    }
    return Audit(dataset, summary, pairs, sides)


def _readable(dataset: Dataset) -> tuple[list[Sample], list[dict[str, str]]]:
    images = whole_images(dataset.samples)
    problems: dict[Path, str] = {}
    for side in (OVERVIEW, THUMBNAIL):
        ImageCache(side).fill((sample.image for sample in images if sample.image.path not in problems), problems)
    unreadable = [{"id": s.id, "problem": problems[s.image.path]} for s in images if s.image.path in problems]
    return [sample for sample in images if sample.image.path not in problems], unreadable


def _split_counts(samples: Sequence[Sample], classes: Sequence[str]) -> dict[str, Any]:
    counts = class_counts(samples, len(classes))
    return {
        "images": len(samples),
        "empty_images": int(np.count_nonzero(counts.sum(axis=1) == 0)),
        "patients": len({sample.group for sample in samples} - {None}),
        "cells": dict(zip(classes, counts.sum(axis=0).tolist(), strict=True)),
    }


def _cell_sides(dataset: Dataset) -> dict[str, np.ndarray]:
    per_image = [sample.boxes.cells for sample in dataset.samples if dataset.task == "detection"] or [Boxes.of()]
    classes = np.concatenate([cells.classes for cells in per_image])
    sides = np.sqrt(area(np.concatenate([cells.xyxy for cells in per_image])))
    return {dataset.classes[k]: sides[classes == k] for k in np.unique(classes)}


def _spread(sides: np.ndarray) -> dict[str, float]:
    names, levels = ("smallest", "5%", "median", "95%", "largest"), (0, 5, 50, 95, 100)
    return dict(zip(names, np.percentile(sides, levels).round(1).tolist(), strict=True))


def _shared_groups(samples: Sequence[Sample]) -> dict[str, list[str]]:
    splits = defaultdict(set)
    for sample in samples:
        splits[sample.group].add(sample.split or UNSPLIT)
    return {group: sorted(names) for group, names in splits.items() if group is not None and len(names) > 1}


def _conflict(copy: Copy) -> bool:
    """Two pictures of the same thing with other classes, or with a cell that only one of them has."""
    first, second = copy.first, copy.second
    if not isinstance(first.labels, Boxes):
        return copy.kind != "shifted" and first.labels != second.labels
    if copy.kind == "turned":
        return sorted(first.class_indices) != sorted(second.class_indices)
    return any(disputed.any() for disputed in disputed_boxes(copy))


def disputed_boxes(copy: Copy) -> tuple[np.ndarray, np.ndarray]:
    """Which boxes of each picture the other lacks, or gives another class. None where the two don't lie alike."""
    first, second = copy.first, copy.second
    a, b = (sample.boxes.xyxy / (sample.size * 2) for sample in (first, second))
    agree = (box_iou(a[:, None], b) >= 0.5) & (first.boxes.classes[:, None] == second.boxes.classes)
    lie_alike = copy.kind in ("exact", "near")
    return lie_alike & ~agree.any(axis=1), lie_alike & ~agree.any(axis=0)


def _described(copy: Copy) -> dict[str, Any]:
    splits = copy.first.split, copy.second.split
    return {"ids": copy.ids, "splits": splits, "kind": copy.kind, "similarity": copy.similarity}
