"""Any tool's predictions, joined to a dataset: COCO results, a folder of YOLO's text files, or our own format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, starmap
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from bench.core.dataset import Dataset, Sample
from bench.core.errors import UserError, counted, some
from bench.core.files import decode_json, read_text
from bench.core.predictions import Detections, Fraction, Prediction, Predictions
from bench.data.foreign import formats_in
from bench.data.layout import fold_name, walk
from bench.data.name_index import NameIndex
from bench.data.readers.coco import CocoCategory, CocoImage, Id, bboxes_of, corners, distinct
from bench.data.yolo_labels import CLASS_LISTS, read_scored_rows

_EXPECTED = "a list of COCO results, each with image_id, category_id, bbox and a score from 0 to 1"


ImageIds = Literal["ids", "stems"]  # whether a number is the truth's image id, or the file's name
BoxFormat = Literal["xywh", "xyxy", "cxcywh"]


class Conventions(msgspec.Struct, frozen=True):
    """What a file of COCO results doesn't say of itself. None is COCO's own way."""

    first_class_id: Literal[0, 1] | None = None
    image_ids: ImageIds | None = None
    box_format: BoxFormat | None = None


class _Result(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    score: Fraction
    file_name: str | None = None


class _Results(msgspec.Struct):
    annotations: list[_Result] | None = None
    images: list[CocoImage] = []
    categories: list[CocoCategory] = []
    format: int | str | None = None


class PredictionFile:
    """Read once, and then joined to the labels by any conventions."""

    def __init__(self, path: Path, dataset: Dataset, split: str) -> None:
        self.path, self.dataset, self.split, self.samples = path, dataset, split, dataset.split(split)
        self.ready: Predictions | None = None  # a file in our own format leaves nothing open
        self._content = self._read_folder() if path.is_dir() else self._read_file()
        self._rows = self._content.annotations or []
        if not self.ready and dataset.task != "detection":
            raise UserError(f"{path}: holds boxes, but {dataset.name} is a classification dataset.")
        self.bboxes = bboxes_of(self._rows)
        self._scores = np.fromiter(map(attrgetter("score"), self._rows), np.float64)
        self._image_ids, self._image_of_row = distinct(map(attrgetter("image_id"), self._rows))
        self._category_ids, self._category_of_row = distinct(map(attrgetter("category_id"), self._rows))

    def joined(self, conventions: Conventions) -> Predictions:
        if self.ready:
            return self.ready
        image = self._images(conventions)[self._image_of_row]
        names, classes = self._classes(conventions, image)
        found = Detections(self._corners(conventions), self._scores, classes)
        found = found.where(np.argsort(image, kind="stable"))
        parts = list(starmap(slice, pairwise([0, *np.bincount(image, minlength=len(self.samples)).cumsum().tolist()])))
        images: dict[str, Prediction] = {sample.id: found.where(parts[at]) for at, sample in enumerate(self.samples)}
        return Predictions("detection", names, images)

    def _read_file(self) -> _Results:
        text, kind = read_text(self.path), list[_Result] | _Results
        try:
            decoded: Any = decode_json(text, kind, self.path, _EXPECTED)  # type: ignore[arg-type]
        except UserError:
            self._refuse_other_formats()
            raise
        content = _Results(decoded) if isinstance(decoded, list) else decoded
        if content.annotations is None and content.format is None:
            self._refuse_other_formats()
            raise UserError(f"{self.path}: is not {_EXPECTED}.")
        if content.annotations is None:
            self.ready = self._with_our_ids(Predictions.load(self.path, text))
        return content

    def _refuse_other_formats(self) -> None:
        for kind in formats_in(self.path):
            if "coco" not in kind.readers:
                raise UserError(
                    f"{self.path}: holds {kind.description}. Predictions must be {_EXPECTED}; a folder of YOLO's "
                    "text files with confidences; a CSV table; MIDOG's points; or a cellbench predictions file."
                )

    def _read_folder(self) -> _Results:
        texts = [file for file in walk(self.path, {".txt"}) if fold_name(file.name) not in CLASS_LISTS]
        files = {file.relative_to(self.path).as_posix(): file for file in texts}
        if not files:
            raise UserError(f"{self.path}: is a folder with no YOLO text files. Give those, or a file of COCO results.")
        rows, index = [], NameIndex([sample.id for sample in self.samples], files)
        for name, file in files.items():
            sample = self.samples[self._only(index.matches(name), name)]
            table = read_scored_rows(file, len(self.dataset.classes))
            xyxy = table[:, 1:5] * (sample.size * 2)
            for label, (x1, y1, x2, y2), score in zip(table[:, 0], xyxy.tolist(), table[:, 5].tolist(), strict=True):
                rows.append(_Result(sample.id, int(label), (x1, y1, x2 - x1, y2 - y1), score, sample.id))
        return _Results(rows)

    def _with_our_ids(self, predictions: Predictions) -> Predictions:
        if predictions.task != self.dataset.task:
            task = self.dataset.task
            raise UserError(f"{self.path}: holds {predictions.task} results, but {self.dataset.name} is for {task}.")
        positions = self._positions_of_names(list(predictions.images))
        images = {self.samples[at].id: found for at, found in zip(positions, predictions.images.values(), strict=True)}
        if missing := [sample.id for sample in self.samples if sample.id not in images]:
            raise UserError(f"{self.path}: lacks {counted(len(missing), f'{self.split} image')}: {some(missing)}.")
        ids = {name: self.samples[at].id for name, at in zip(predictions.images, positions, strict=True)}
        return replace(predictions, images=images, calls={ids[name]: k for name, k in predictions.calls.items()})

    def _corners(self, conventions: Conventions) -> np.ndarray:
        start, rest = self.bboxes[:, :2], self.bboxes[:, 2:]
        if conventions.box_format == "xyxy":
            return corners(np.hstack([start, rest - start]), self.path)
        return corners(
            np.hstack([start - rest / 2, rest]) if conventions.box_format == "cxcywh" else self.bboxes, self.path
        )

    def _images(self, conventions: Conventions) -> np.ndarray:
        """The sample of each image id: by its file name if it has one, else by the truth's ids or as a name."""
        listed = {image.id: image.file_name for image in self._content.images}
        last_rows = np.zeros(len(self._image_ids), np.int64)
        last_rows[self._image_of_row] = np.arange(len(self._rows))
        by_source = {str(sample.source_id): at for at, sample in enumerate(self.samples)}
        by_ids = conventions.image_ids != "stems" and self.samples[0].source_id is not None
        positions, names = np.zeros(len(self._image_ids), np.int64), {}
        for at, image_id in enumerate(self._image_ids):
            name = self._rows[last_rows[at]].file_name or listed.get(image_id)
            known = by_source.get(str(image_id))
            if by_ids and known is not None and not (name and self.samples[known].image.path.name):
                positions[at] = known
            elif by_ids and isinstance(image_id, int) and not name:
                self._only([], str(image_id))
            else:
                names[at] = name or str(image_id)
        positions[list(names)] = self._positions_of_names(list(names.values()))
        return positions

    def _positions_of_names(self, names: Sequence[str]) -> list[int]:
        by_id = {sample.id: at for at, sample in enumerate(self.samples)}
        if all(name in by_id for name in names):
            return [by_id[name] for name in names]
        index = NameIndex(list(by_id), names)
        return [by_id[name] if name in by_id else self._only(index.matches(name), name) for name in names]

    def _only(self, found: list[int], name: str) -> int:
        if len(found) == 1:
            return found[0]
        if found:
            candidates = some(self.samples[at].id for at in found)
            raise UserError(f"{self.path}: image {name} could be {candidates}. Give each result a full file_name.")
        raise UserError(
            f"{self.path}: image {name} is not among the {self.split} images, such as {self.samples[0].id}. "
            "Check that both are of one split (see split=), and that image_id is the truth's id or the file's name."
        )

    def _classes(self, conventions: Conventions, image: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
        """The names that occur, and each row's index among them. Each split's COCO file may number them its own way."""
        numberings, numbering_of_sample = _distinct_numberings(self.samples)
        names: dict[str, int] = {}
        table = np.zeros((len(numberings), len(self._category_ids)), np.int64)
        for row, numbering in zip(table, numberings, strict=True):
            known = {str(key): name for key, name in self._numbering(numbering, conventions).items()}
            for column, key in enumerate(map(str, self._category_ids)):
                name = known.get(key) or (f"category {key}" if key.isdecimal() else key)
                row[column] = names.setdefault(name, len(names))
        return tuple(names), table[numbering_of_sample[image], self._category_of_row]

    def _numbering(self, of_truth: Mapping[Id, str] | None, conventions: Conventions) -> Mapping[Id, str]:
        classes, first = self.dataset.classes, conventions.first_class_id
        if self._content.categories:
            return {category.id: str(category.name) for category in self._content.categories}
        if first is None and self.path.is_dir():
            first = 0
        numbers = sorted(int(key) for key in self._category_ids if str(key).isdecimal())
        if first is None and (of_truth or not numbers):
            return of_truth or {}
        if first is None and (0 in numbers) == (len(classes) in numbers):
            raise UserError(
                f"{self.path}: its category ids {numbers} may count {list(classes)} from 0 or from 1. "
                "Say which with first_class_id=0 or first_class_id=1."
            )
        start = int(len(classes) in numbers) if first is None else first
        return dict(enumerate(of_truth.values() if of_truth else classes, start))


def _distinct_numberings(samples: Sequence[Sample]) -> tuple[list[Mapping[Id, str] | None], np.ndarray]:
    numberings = {id(sample.source_classes): sample.source_classes for sample in samples}
    return list(numberings.values()), distinct(id(sample.source_classes) for sample in samples)[1]
