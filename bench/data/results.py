"""Any tool's predictions, joined to a dataset: a COCO results list, a COCO file with scores, or our own format."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from bench.core.dataset import Dataset, Sample
from bench.core.errors import UserError, counted, some
from bench.core.files import decode_json, read_text
from bench.core.predictions import Detections, Fraction, Prediction, Predictions
from bench.data.coco import CocoCategory, CocoImage, Id, corners
from bench.data.layout import fold_name, typed_path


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


_EXPECTED = "a list of COCO results, each with image_id, category_id, bbox and a score from 0 to 1"


def read_predictions(file: Path, dataset: Dataset, split: str, first_class_id: int | None = None) -> Predictions:
    text = read_text(file)
    index = _ImageIndex(dataset.split(split), file, split)
    kind: Any = list[_Result] | _Results
    decoded = decode_json(text, kind, file, _EXPECTED)
    content = _Results(decoded) if isinstance(decoded, list) else decoded
    if content.annotations is None:
        return _own_format(Predictions.load(file, text), dataset, index)
    if dataset.task != "detection":
        raise UserError(f"{file}: holds boxes, but {dataset.name} is a classification dataset.")
    rows = content.annotations
    keys, classes = _classes(content, dataset, file, first_class_id)
    file_names = {image.id: image.file_name for image in content.images}
    image_ids = [row.image_id for row in rows]
    one_row_each = dict(zip(image_ids, rows, strict=True))
    positions = {
        key: index.position(key, row.file_name or file_names.get(key, "")) for key, row in one_row_each.items()
    }

    image = np.fromiter(map(positions.__getitem__, image_ids), np.int64)
    bboxes = np.fromiter(chain.from_iterable(map(attrgetter("bbox"), rows)), np.float64).reshape(-1, 4)
    found = Detections.of(corners(bboxes, file), [row.score for row in rows], [keys[row.category_id] for row in rows])
    parts = np.split(np.argsort(image, kind="stable"), np.bincount(image, minlength=len(index.samples)).cumsum()[:-1])
    images: dict[str, Prediction] = {s.id: found.where(part) for s, part in zip(index.samples, parts, strict=True)}
    return Predictions("detection", classes, images)


def _own_format(predictions: Predictions, dataset: Dataset, index: "_ImageIndex") -> Predictions:
    if predictions.task != dataset.task:
        raise UserError(f"{index.file}: holds {predictions.task} results, but {dataset.name} is for {dataset.task}.")
    images = {index.samples[index.position(None, name)].id: found for name, found in predictions.images.items()}
    if missing := [sample.id for sample in index.samples if sample.id not in images]:
        raise UserError(f"{index.file}: lacks {counted(len(missing), f'{index.split} image')}: {some(missing)}.")
    return Predictions(predictions.task, predictions.classes, images)


def _classes(
    content: _Results, dataset: Dataset, file: Path, first_class_id: int | None
) -> tuple[dict[Id, int], tuple[str, ...]]:
    """The index of each category id that occurs, and the names behind those indices."""
    used = sorted({row.category_id for row in content.annotations or ()}, key=str)
    numbers = [int(key) for key in used if str(key).isdecimal()]
    known = {category.id: str(category.name) for category in content.categories}
    if not known and first_class_id is None:
        known = dataset.source_classes
    if not known and numbers:
        if first_class_id is None:
            from_zero, from_one = 0 in numbers, len(dataset.classes) in numbers
            if from_zero == from_one:
                raise UserError(
                    f"{file}: its category ids {sorted(numbers)} may count {list(dataset.classes)} from 0 or from 1. "
                    "Say which with first_class_id=0 or first_class_id=1."
                )
            first_class_id = int(from_one)
        known = dict(enumerate(dataset.classes, start=first_class_id))
    by_text = {str(key): name for key, name in known.items()}
    names = tuple(by_text.get(str(key)) or (f"category {key}" if str(key).isdecimal() else str(key)) for key in used)
    return {key: position for position, key in enumerate(used)}, names


class _ImageIndex:
    """Finds the sample that another tool means: by file name if it gives one, else by COCO id or by file stem."""

    def __init__(self, samples: Sequence[Sample], file: Path, split: str) -> None:
        self.samples, self.file, self.split = samples, file, split
        self._by_id = {sample.id: at for at, sample in enumerate(samples)}
        self._by_source = {str(sample.source_id): at for at, sample in enumerate(samples)}
        self._by_stem: dict[str, list[int]] = defaultdict(list)

    def position(self, image_id: Id | None, file_name: str) -> int:
        if file_name in self._by_id:
            return self._by_id[file_name]
        by_source = (
            [self._by_source[str(image_id)]] if image_id is not None and str(image_id) in self._by_source else []
        )
        if file_name:
            unnamed = [at for at in by_source if not self.samples[at].image.path.name]
            found = self._named(file_name) or unnamed
        elif isinstance(image_id, int) and self.samples[0].source_id is not None:
            found = by_source
        else:
            found = by_source or self._named(str(image_id))
        if len(found) == 1:
            return found[0]
        name = file_name or image_id
        if found:
            candidates = some(self.samples[at].id for at in found)
            raise UserError(f"{self.file}: image {name} could be {candidates}. Give each result a full file_name.")
        raise UserError(
            f"{self.file}: image {name} is not among the {self.split} images, such as {self.samples[0].id}. "
            "Check that both are of one split (see split=), and that image_id is the truth's id or the file's name."
        )

    def _named(self, name: str) -> list[int]:
        if not self._by_stem:
            for at, sample in enumerate(self.samples):
                self._by_stem[_stem_key(Path(sample.id).stem)].append(at)
        path = typed_path(name)
        found = self._by_stem.get(_stem_key(path.name)) or self._by_stem.get(_stem_key(path.stem), [])
        whole, ids = f"/{fold_name(path.as_posix())}", {at: f"/{fold_name(self.samples[at].id)}" for at in found}
        return [at for at, own in ids.items() if whole.endswith(own) or own.endswith(whole)] or found


def _stem_key(stem: str) -> str:
    """Some tools turn the stem 0042 into the number 42."""
    return stem.lstrip("0") if stem.isdecimal() else fold_name(stem)
