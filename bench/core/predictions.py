"""What every model ends in, and its file format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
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

    def where(self, keep: np.ndarray | slice) -> "Detections":
        stages = None if self.stages is None else self.stages[keep]
        probabilities = None if self.probabilities is None else self.probabilities[keep]
        return Detections(self.xyxy[keep], self.scores[keep], self.classes[keep], stages, probabilities)

    def rounded(self) -> "Detections":
        return self._replace(xyxy=self.xyxy.round(BOX_DECIMALS), scores=self.scores.round(SCORE_DECIMALS))

    def moved(self, offset: Sequence[float]) -> "Detections":
        return self._replace(xyxy=self.xyxy + np.tile(offset, 2))

    @staticmethod
    def joined(parts: Sequence["Detections"]) -> "Detections":
        columns = zip(*(part[:3] for part in (Detections.of(), *parts)), strict=True)
        return Detections(*(np.concatenate(column) for column in columns))

    @staticmethod
    def of(xyxy: object = (), scores: object = (), classes: object = ()) -> "Detections":
        boxes = np.asarray(xyxy, np.float64).reshape(-1, 4)
        return Detections(boxes, np.asarray(scores, np.float64), np.asarray(classes, np.int64))


Prediction = Detections | np.ndarray  # boxes, or one probability per class


def rounded(found: Prediction) -> Prediction:
    """As it will be stored. Rounding before the first scoring makes stored and claimed numbers agree."""
    if isinstance(found, Detections):
        return found.rounded()
    return found.astype(np.float64).round(SCORE_DECIMALS)


@dataclass(frozen=True)
class Predictions:
    """One prediction for every evaluated id, even where nothing was found."""

    task: Task
    classes: tuple[str, ...]
    images: dict[str, Prediction]

    def detections(self, ids: Sequence[str]) -> list[Detections]:
        return [found for name in ids if isinstance(found := self.images[name], Detections)]

    def only(self, ids: Iterable[str]) -> "Predictions":
        return Predictions(self.task, self.classes, {name: self.images[name] for name in ids})

    def rounded(self) -> "Predictions":
        return Predictions(self.task, self.classes, {name: rounded(found) for name, found in self.images.items()})

    def to_dataframe(self) -> Any:
        """A pandas table: a row for each box, or one for each image with the probability of every class."""
        import pandas

        if self.task == "classification":
            table = pandas.DataFrame(list(self.images.values()), columns=self.classes)
            named = pandas.DataFrame(
                {"file": list(self.images), "class": table.idxmax(axis=1), "score": table.max(axis=1)}
            )
            return named.join(table.add_prefix("p_"))
        per_image = self.detections(list(self.images))
        found, files = (
            Detections.joined(per_image),
            np.repeat(list(self.images), [len(one.scores) for one in per_image]),
        )
        columns = {"file": files, "class": np.array(self.classes)[found.classes], "score": found.scores}
        return pandas.DataFrame(columns | dict(zip(("x1", "y1", "x2", "y2"), found.xyxy.T, strict=True)))

    def save(self, path: Path) -> None:
        images = [
            _Image(name, found.xyxy.tolist(), found.scores.tolist(), found.classes.tolist(), _listed(found.stages))
            if isinstance(found, Detections)
            else _Image(name, probabilities=found.tolist())
            for name, found in self.images.items()
        ]
        write_json(path, _File(_File.FORMAT, self.task, self.classes, images), indent=-1)

    @staticmethod
    def load(path: Path, text: str | None = None) -> "Predictions":
        stored = decode_stored(text or read_text(path), _File, path, "a cellbench predictions file")
        images: dict[str, Prediction] = {}
        for image in stored.images:
            if fault := "is listed twice" if image.id in images else _fault(image, stored):
                raise UserError(f"{path}: image {image.id} {fault}. Write the predictions again.")
            found = Detections.of(image.boxes, image.scores, image.classes)
            found = found._replace(stages=np.array(image.stages)) if image.stages else found
            images[image.id] = found if stored.task == "detection" else np.array(image.probabilities)
        return Predictions(stored.task, stored.classes, images)


class _Image(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    id: str
    boxes: list[tuple[float, float, float, float]] = []
    scores: list[Fraction] = []
    classes: list[Annotated[int, msgspec.Meta(ge=0)]] = []
    stages: list[tuple[Fraction, Fraction]] = []
    probabilities: list[Fraction] = []


class _File(msgspec.Struct):
    FORMAT: ClassVar[int] = 1
    format: int
    task: Task
    classes: tuple[str, ...]
    images: list[_Image]


def _listed(values: np.ndarray | None) -> list:
    return [] if values is None else values.tolist()


def _fault(image: _Image, file: _File) -> str | None:
    if file.task == "classification":
        complete = len(image.probabilities) == len(file.classes) and abs(sum(image.probabilities) - 1) < 0.01
        return None if complete else f"needs {len(file.classes)} probabilities that add up to 1"
    if not len(image.boxes) == len(image.scores) == len(image.classes) == len(image.stages or image.boxes):
        return "needs as many scores and classes as boxes"
    if max(image.classes, default=0) >= len(file.classes):
        return f"has class {max(image.classes)}, but the file names only {len(file.classes)} classes"
    return None if np.isfinite(image.boxes).all() else "has a coordinate that is not a number"
