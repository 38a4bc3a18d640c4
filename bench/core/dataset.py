"""Samples and datasets. Boxes are x1, y1, x2, y2 in original pixels; classes are 0…K−1."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from bench.core.files import digest_of
from bench.core.geometry import region_size
from bench.core.roles import Role

Task = Literal["detection", "classification"]
SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class ImageRef:
    """An image that has not been decoded yet."""

    path: Path
    size: tuple[int, int]  # of the whole file, in the orientation that the labels use
    region: tuple[int, int, int, int] | None = None
    shown: bool = True  # whether the EXIF rotation applies
    mpp: float | None = None  # µm per pixel

    @property
    def extent(self) -> tuple[int, int, int, int]:
        """Its region, or else the whole file."""
        return self.region or (0, 0, *self.size)


@dataclass(frozen=True)
class Boxes:
    xyxy: np.ndarray
    classes: np.ndarray
    crowd: np.ndarray

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, keep: np.ndarray | slice) -> Boxes:
        return Boxes(self.xyxy[keep], self.classes[keep], self.crowd[keep])

    @property
    def cells(self) -> Boxes:
        """Without the crowd regions."""
        return self[~self.crowd]

    @staticmethod
    def joined(parts: Sequence[Boxes]) -> Boxes:
        columns = zip(*((part.xyxy, part.classes, part.crowd) for part in (Boxes.of(), *parts)), strict=True)
        return Boxes(*map(np.concatenate, columns))

    @staticmethod
    def of(xyxy: object = (), classes: object = (), crowd: object = None) -> Boxes:
        indices = np.asarray(classes, np.int64)
        flags = np.zeros(len(indices), bool) if crowd is None else np.asarray(crowd, bool)
        return Boxes(np.asarray(xyxy, np.float64).reshape(-1, 4), indices, flags)


@dataclass(frozen=True)
class Sample:
    """One image. `labels` is its boxes or its class; None is unlabelled, which differs from no boxes."""

    id: str
    image: ImageRef
    labels: Boxes | int | None = None
    split: str | None = None
    group: str | None = None  # patient, case or slide
    domain: str | None = None  # lab or scanner
    source: str | None = None  # the dataset that it was drawn from, where there are several
    unlabelled: tuple[str, ...] = ()  # classes whose cells it may hold with no box, as its source doesn't label them
    diagnosis: str | None = None
    parent: str | None = None  # the id of the image that a crop was cut from
    source_id: int | str | None = None  # its id in a COCO file
    source_classes: Mapping[int | str, str] | None = None  # that file's category ids; each split's file has its own
    leaked: bool = False  # a copy of an image that was trained on or, in validation, of a test image too
    hard_negatives: np.ndarray | None = None  # boxes on look-alikes: worth training on, and never a target
    confirmed: np.ndarray | None = None  # where some labels are still a model's: the boxes that a person has checked
    radius: float | None = None  # in pixels; where it is set, a hit is a centre this near, whatever the overlap

    @property
    def size(self) -> tuple[int, int]:
        return region_size(self.image.extent)

    @property
    def boxes(self) -> Boxes:
        assert isinstance(self.labels, Boxes)
        return self.labels

    @property
    def label(self) -> int:
        assert isinstance(self.labels, int)
        return self.labels

    @property
    def class_indices(self) -> np.ndarray:
        """The class of each labelled cell, for either task."""
        return np.array([self.labels]) if isinstance(self.labels, int) else self.boxes.cells.classes

    @property
    def image_id(self) -> str:
        """Its own id, or that of the image that it was cut from."""
        return self.parent or self.id

    @property
    def unit(self) -> str:
        """What is kept together in splits and resampled together: the group, else the image."""
        return f"image {self.image_id}" if self.group is None else f"group {self.group}"


class Finding(msgspec.Struct, frozen=True):
    """Something that a reader repaired or assumed in one image."""

    kind: str
    id: str
    count: int = 1


@dataclass(frozen=True)
class Dataset:
    name: str
    task: Task
    classes: tuple[str, ...]
    samples: tuple[Sample, ...]
    synthetic: bool = False
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    roles: dict[str, Role] = field(default_factory=dict)  # of the classes for which one is stated

    def split(self, name: str | None) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == name]

    def with_samples(self, samples: Iterable[Sample]) -> Dataset:
        return replace(self, samples=tuple(samples))

    def noting(self, *notes: str) -> Dataset:
        return replace(self, notes=(*self.notes, *notes))

    def validation(self) -> list[Sample]:
        """The images that epochs, thresholds and recipes may be chosen on."""
        return [sample for sample in self.split("val") if not sample.leaked]

    def fingerprints(self) -> dict[str, str]:
        """For each split, a hash of its ids, sizes, groups and labels. It needs no image, and ignores row order."""
        fingerprints = {}
        for split in SPLITS:
            if samples := sorted(self.split(split), key=lambda sample: sample.id):
                fingerprints[split] = digest_of([self._row(sample) for sample in samples])
        return fingerprints

    def _row(self, sample: Sample) -> tuple:
        domain = None if sample.domain == sample.source else sample.domain  # naming the sources changes no label
        row = (sample.id, sample.size, sample.group, domain, self._labels_by_name(sample))
        return (*row, round(sample.radius, 3)) if sample.radius else row

    def _labels_by_name(self, sample: Sample) -> object:
        if not isinstance(sample.labels, Boxes):
            return None if sample.labels is None else self.classes[sample.labels]
        boxes = sample.labels
        hundredths = np.rint(boxes.xyxy * 100).astype(np.int64).tolist()
        return sorted(zip([self.classes[k] for k in boxes.classes], hundredths, boxes.crowd.tolist(), strict=True))


def class_counts(samples: Sequence[Sample], class_count: int) -> np.ndarray:
    """Labelled cells by sample and class."""
    counts = [np.bincount(sample.class_indices, minlength=class_count) for sample in samples]
    return np.array(counts, np.int64).reshape(len(samples), class_count)
