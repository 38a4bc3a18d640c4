"""What every model ends in, and its file format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec
import numpy as np

from bench.core.dataset import Task
from bench.core.errors import UserError
from bench.core.files import decode_stored, read_text, write_json

BOX_DECIMALS = 1
SCORE_DECIMALS = 5

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Detections(NamedTuple):
    xyxy: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    stages: np.ndarray | None = None  # a two-stage pipeline's two scores for each box
    probabilities: np.ndarray | None = None  # of every class, where a classifier has named the box; else NaN

    def where(self, keep: np.ndarray | slice) -> Detections:
        stages = None if self.stages is None else self.stages[keep]
        probabilities = None if self.probabilities is None else self.probabilities[keep]
        # By positions, `take` is several times quicker.
        xyxy = self.xyxy.take(keep, axis=0) if isinstance(keep, np.ndarray) and keep.dtype != bool else self.xyxy[keep]
        return Detections(xyxy, self.scores[keep], self.classes[keep], stages, probabilities)

    def rounded(self) -> Detections:
        return self._replace(xyxy=self.xyxy.round(BOX_DECIMALS), scores=self.scores.round(SCORE_DECIMALS))

    def moved(self, offset: Sequence[float]) -> Detections:
        return self._replace(xyxy=self.xyxy + np.tile(offset, 2))

    @staticmethod
    def joined(parts: Sequence[Detections]) -> Detections:
        columns = zip(*(part[:3] for part in (Detections.of(), *parts)), strict=True)
        return Detections(*(np.concatenate(column) for column in columns))

    @staticmethod
    def of(xyxy: object = (), scores: object = (), classes: object = ()) -> Detections:
        boxes = np.asarray(xyxy, np.float64).reshape(-1, 4)
        return Detections(boxes, np.asarray(scores, np.float64), np.asarray(classes, np.int64))


Prediction = Detections | np.ndarray  # boxes, or one probability per class


def rounded(found: Prediction) -> Prediction:
    """As it will be stored. Rounding before the first scoring makes stored and claimed numbers agree."""
    if isinstance(found, Detections):
        return found.rounded()
    return found.astype(np.float64).round(SCORE_DECIMALS)


def called(probabilities: np.ndarray, weights: Sequence[float]) -> np.ndarray:
    """The class of each row, by a model's decision weights; with none, the likeliest."""
    return (probabilities * np.array(weights or 1)).argmax(axis=-1)


@dataclass(frozen=True)
class Predictions:
    """One prediction for every evaluated id, even where nothing was found."""

    task: Task
    classes: tuple[str, ...]
    images: dict[str, Prediction]
    calls: dict[str, int] = field(default_factory=dict)  # each image's class, where a decision rule gives it

    def decided(self, weights: Sequence[float]) -> Predictions:
        calls = {name: int(called(np.asarray(row), weights)) for name, row in self.images.items()} if weights else {}
        return replace(self, calls=calls)

    def call(self, name: str) -> int:
        return self.calls[name] if name in self.calls else int(np.asarray(self.images[name]).argmax())

    @staticmethod
    def joined(parts: Sequence[Predictions]) -> Predictions:
        """Of other images each, with the same classes."""
        images = {name: found for part in parts for name, found in part.images.items()}
        return replace(parts[0], images=images, calls={name: k for part in parts for name, k in part.calls.items()})

    def detections(self, ids: Sequence[str]) -> list[Detections]:
        return [found for name in ids if isinstance(found := self.images[name], Detections)]

    def only(self, ids: Iterable[str]) -> Predictions:
        return replace(self, images={name: self.images[name] for name in ids})

    def rounded(self) -> Predictions:
        return replace(self, images={name: rounded(found) for name, found in self.images.items()})

    def to_dataframe(self) -> Any:
        """A pandas table: a row for each box, or one for each image with the probability of every class."""
        import pandas

        if self.task == "classification":
            table = pandas.DataFrame(list(self.images.values()), columns=self.classes)
            calls = list(map(self.call, self.images))
            scores = table.to_numpy()[np.arange(len(calls)), calls]
            named = {"file": list(self.images), "class": np.array(self.classes)[calls], "score": scores}
            return pandas.DataFrame(named).join(table.add_prefix("p_"))
        per_image = self.detections(list(self.images))
        found = Detections.joined(per_image)
        files = np.repeat(list(self.images), [len(image.scores) for image in per_image])
        columns = {"file": files, "class": np.array(self.classes)[found.classes], "score": found.scores}
        return pandas.DataFrame(columns | dict(zip(("x1", "y1", "x2", "y2"), found.xyxy.T, strict=True)))

    def save(self, path: Path) -> None:
        images = []
        for name, found in self.images.items():
            if isinstance(found, Detections):
                stages = [] if found.stages is None else found.stages.tolist()
                images.append(_Image(name, found.xyxy.tolist(), found.scores.tolist(), found.classes.tolist(), stages))
            else:
                images.append(_Image(name, probabilities=found.tolist(), called=self.calls.get(name)))
        write_json(path, _File(_File.FORMAT if self.calls else 1, self.task, self.classes, images), indent=-1)

    @staticmethod
    def load(path: Path, text: str | None = None) -> Predictions:
        stored = decode_stored(text or read_text(path), _File, path, "a cellbench predictions file")
        images: dict[str, Prediction] = {}
        for image in stored.images:
            fault = "is listed twice" if image.id in images else _fault(image, stored)
            if fault:
                raise UserError(f"{path}: image {image.id} {fault}. Write the predictions again.")
            found = Detections.of(image.boxes, image.scores, image.classes)
            found = found._replace(stages=np.array(image.stages)) if image.stages else found
            images[image.id] = found if stored.task == "detection" else np.array(image.probabilities)
        calls = {image.id: image.called for image in stored.images if image.called is not None}
        return Predictions(stored.task, stored.classes, images, calls)


class _Image(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    id: str
    boxes: list[tuple[float, float, float, float]] = []
    scores: list[Fraction] = []
    classes: list[Annotated[int, msgspec.Meta(ge=0)]] = []
    stages: list[tuple[Fraction, Fraction]] = []
    probabilities: list[Fraction] = []
    called: Annotated[int, msgspec.Meta(ge=0)] | None = None


class _File(msgspec.Struct):
    FORMAT: ClassVar[int] = 2  # format 1 has no `called`
    format: int
    task: Task
    classes: tuple[str, ...]
    images: list[_Image]


def _fault(image: _Image, file: _File) -> str | None:
    if (image.called or 0) >= max(1, len(file.classes)):
        return f"is called class {image.called}, but the file names only {len(file.classes)} classes"
    if file.task == "classification":
        complete = len(image.probabilities) == len(file.classes) and abs(sum(image.probabilities) - 1) < 0.01
        return None if complete else f"needs {len(file.classes)} probabilities that add up to 1"
    if not len(image.boxes) == len(image.scores) == len(image.classes) == len(image.stages or image.boxes):
        return "needs as many scores and classes as boxes"
    if max(image.classes, default=0) >= len(file.classes):
        return f"has class {max(image.classes)}, but the file names only {len(file.classes)} classes"
    return None if np.isfinite(image.boxes).all() else "has a coordinate that is not a number"
