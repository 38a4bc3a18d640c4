"""What all readers share: naming classes, repairing boxes, and keeping each image once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.core.dataset import SPLITS, Boxes, Dataset, Finding, Sample, Task
from bench.core.errors import UserError, counted, some
from bench.core.names import loose, nfc

_WORDING = {
    "clipped": ("box", "clipped to the image"),
    "empty_box": ("box", "with no area dropped"),
    "repeated": ("repeated box", "dropped"),
    "no_label_file": ("image", "with no label file taken as empty"),
    "unlabelled": ("image", "with no labels left out"),
    "no_image": ("label file", "with no image left out"),
    "listed_twice": ("image", "listed in two splits, kept only in the later one"),
    "unlisted": ("image", "in no split left out"),
    "unused": ("picture", "that the labels don't name, or in a format that cannot be read, left out"),
    "not_an_image": ("file", "of another kind than an image left out"),
    "turned": ("rotated box", "taken as the upright box around it"),
}


class Collector:
    def __init__(self, source: Path, classes: Iterable[str] = ()) -> None:
        self.source = source
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self._samples: dict[str, Sample] = {}
        self._names: list[str] = []
        self._indices: dict[str, int] = {}
        self.class_count = 0  # of the declared classes; with none declared, any name is welcome
        for position, name in enumerate(classes):
            if self.class_index(name, source) != position:
                raise UserError(f"{source}: two classes are named {name!r}. Give each its own name.")
        self.class_count = len(self._names)

    def class_index(self, name: str, place: object) -> int:
        if (key := loose(name)) not in self._indices:
            if self.class_count:
                raise UserError(f"{place}: class {name!r} is not one of {self._names}. Add it to dataset.classes.")
            self._indices[key] = len(self._names)
            self._names.append(nfc(name.strip()))
        return self._indices[key]

    def add(self, sample: Sample, clip: bool = True) -> None:
        """Where an image is listed again, test wins over validation, and validation over training."""
        if earlier := self._samples.get(sample.id):
            if not self._has_same_labels(earlier, sample, clip):
                raise UserError(f"{self.source}: labels {sample.id} twice, and differently. Keep one of the two.")
            if earlier.split != sample.split:
                self.findings.append(Finding("listed_twice", sample.id))
                later = max(earlier.split, sample.split, key=(None, *SPLITS).index)
                self._samples[sample.id] = replace(earlier, split=later)
        elif isinstance(sample.labels, Boxes):
            boxes, findings = _repaired(sample, clip)
            self._samples[sample.id] = replace(sample, labels=boxes)
            self.findings += findings
        else:
            self._samples[sample.id] = sample

    def add_classified(self, sample: Sample, names: Sequence[str], place: object) -> None:
        """With the classes that are ticked for it, which should be one."""
        if len(names) > 1:
            raise UserError(f"{place}: has the classes {some(names)}. Keep one.")
        if names:
            self.add(replace(sample, labels=self.class_index(names[0], place)))
        else:
            self.findings.append(Finding("unlabelled", sample.id))

    def add_unclipped(self, samples: Sequence[Sample]) -> None:
        """Like `add`, but one look at all boxes spares most samples a look of their own."""
        boxes = Boxes.joined([sample.boxes for sample in samples])
        owner = np.repeat(np.arange(len(samples)), [len(sample.boxes) for sample in samples])
        order = np.lexsort((boxes.xyxy.sum(axis=1), owner))
        may_repeat = order[1:][np.diff(boxes.xyxy.sum(axis=1)[order]) == 0]
        suspects = {*owner[may_repeat].tolist(), *owner[(boxes.xyxy[:, 2:] <= boxes.xyxy[:, :2]).any(axis=1)].tolist()}
        for at, sample in enumerate(samples):
            if at in suspects or sample.id in self._samples:
                self.add(sample, clip=False)
            else:
                self._samples[sample.id] = sample

    def finish(self, name: str, task: Task, sort_classes: bool = False) -> Dataset:
        samples = list(self._samples.values())
        if not samples:
            raise UserError(f"{self.source}: holds no labelled images. Check dataset.path and the dataset's format.")
        if any(sample.split for sample in samples):
            self.findings += [Finding("unlisted", sample.id) for sample in samples if not sample.split]
            samples = [sample for sample in samples if sample.split]
        names = self._names
        if sort_classes and not self.class_count:
            names = sorted(self._names, key=loose)
            order = np.array([names.index(name) for name in self._names], np.int64)
            samples = [relabelled(sample, order) for sample in samples]
        notes = (*describe(self.findings), *self.notes)
        return Dataset(name, task, tuple(names), tuple(samples), findings=tuple(self.findings), notes=notes)

    @staticmethod
    def _has_same_labels(earlier: Sample, again: Sample, clip: bool) -> bool:
        if not isinstance(again.labels, Boxes):
            return earlier.labels == again.labels
        return set(_rows(earlier.boxes)) == set(_rows(_repaired(again, clip)[0]))


def _rows(boxes: Boxes) -> list[tuple]:
    return list(zip(*boxes.xyxy.T.tolist(), boxes.classes.tolist(), boxes.crowd.tolist(), strict=True))


def _repaired(sample: Sample, clip: bool) -> tuple[Boxes, list[Finding]]:
    boxes = replace(sample.boxes, xyxy=np.clip(sample.boxes.xyxy, 0, sample.size * 2)) if clip else sample.boxes
    solid, rows = (boxes.xyxy[:, 2:] > boxes.xyxy[:, :2]).all(axis=1), _rows(boxes)
    if len(set(rows)) == len(rows) and solid.all() and np.array_equal(boxes.xyxy, sample.boxes.xyxy):
        return boxes, []
    first: dict[tuple, int] = {}
    unique = np.array([first.setdefault(row, at) == at for at, row in enumerate(rows)])
    clipped = (boxes.xyxy != sample.boxes.xyxy).any(axis=1)
    faults = {"clipped": solid & clipped, "empty_box": ~solid, "repeated": solid & ~unique}
    findings = [Finding(kind, sample.id, int(faulty.sum())) for kind, faulty in faults.items() if faulty.any()]
    return boxes[solid & unique], findings


def relabelled(sample: Sample, new_index: np.ndarray) -> Sample:
    """With its classes renumbered; −1 drops a box, and leaves a classified image unlabelled."""
    if isinstance(sample.labels, Boxes):
        boxes = replace(sample.labels, classes=new_index[sample.labels.classes])
        return replace(sample, labels=boxes[boxes.classes >= 0])
    index = int(new_index[sample.label])
    return replace(sample, labels=index if index >= 0 else None)


def finding_counts(findings: Iterable[Finding]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for finding in findings:
        totals[finding.kind] += finding.count
    return totals


def describe(findings: list[Finding]) -> list[str]:
    totals = finding_counts(findings)
    return [
        f"{counted(totals[kind], noun)} {fate}: {some((found.id for found in findings if found.kind == kind), 2)}."
        for kind, (noun, fate) in _WORDING.items()
        if totals[kind]
    ]
