"""A finished run put to work on photos. This is what `bench.load` returns, and what `predict` and `serve` use."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.clinical.counts import Cell, PatientResult, PhotoResult, Results
from bench.clinical.preparation import CHECKED_PHOTOS, PreparationCheck
from bench.clinical.provenance import (
    learnt_from,
    stored_errors,
    weak_classes,
    what_it_cannot_name,
    why_errors_may_differ,
)
from bench.clinical.tally import CountingRules, PhotoCount, Tally
from bench.core.errors import UserError
from bench.core.files import digest_of
from bench.core.parallel import evenly, in_threads, thread_count
from bench.core.predictions import Detections, Prediction, called
from bench.core.roles import Roles
from bench.data.sources import PHOTO_SUFFIXES, Source, list_sources
from bench.imaging.photo import Photo
from bench.imaging.signature import THUMBNAIL, sketch_of
from bench.inference.pipelines.base import Pipeline
from bench.quality.judge import Verdict
from bench.runs.folder import RunFolder
from bench.scoring.matching import counted_cells

Image = str | os.PathLike[str] | bytes | np.ndarray


class Input(NamedTuple):
    image: Path | bytes | np.ndarray
    name: str
    patient: str | None
    problem: str | None = None  # why it cannot be read, where that is known already

    @staticmethod
    def of(source: Source) -> Input:
        return Input(*source)


class CellCounter:
    """Finds and counts cells with any kind of run.

    Attributes:
        classes: The names of the classes.
        threshold: The confidence from which a detector's boxes count.
        class_thresholds: In place of that, for the classes that have their own.
        roles: What each class means to a count, as in `roles["RBC"]`.
        learnt_from: Names the model's training data, and what it cannot name.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        runs: Sequence[RunFolder],
        roles: Roles,
        *,
        threshold: float | None = None,
        mpp: float | None = None,
        qc: bool = True,
        threads: int | None = None,
    ) -> None:
        """Use `bench.load`. `runs` are what the user named: one run, or a detector and a classifier."""
        self.pipeline, self.spec, self.runs, self.roles = pipeline, pipeline.spec, runs, roles
        self.classes, self.thresholds = list(self.spec.classes), self.spec.thresholds(threshold)
        self.threshold, self.class_thresholds = self.thresholds.pooled, self.thresholds.by_class
        self._least_scores = self.thresholds.of(self.classes)
        self.mpp, self.threads = mpp, threads or thread_count()
        self.learnt_from = learnt_from(pipeline) + what_it_cannot_name(roles)
        self._check = PreparationCheck(pipeline) if qc else None
        is_capped = self.spec.task == "detection" and self.spec.preprocessing.kind == "whole_image"
        most_cells = int(0.95 * self.spec.limits.max_detections) if is_capped else None  # some boxes share a cell
        errors = stored_errors(self.spec, runs)
        rules = CountingRules(
            classes=self.classes,
            stated_roles=roles.stated,
            has_boxes=self.spec.task == "detection",
            most_cells=most_cells,
            weak_classes=weak_classes(runs),
            errors=errors,
            why_errors_may_differ=why_errors_may_differ(errors, runs, self.thresholds == self.spec.thresholds()),
        )
        self.tally = Tally(rules)
        self.find_cells: Callable[[Photo, str], list[Cell]] = self.find_here  # `offload` puts its client here

    def digest(self) -> str:
        """The same wherever it gives the same cells."""
        return digest_of([[run.digest() for run in self.runs], self.thresholds, self.spec.arguments])

    def predict(self, images: Image | Iterable[Image]) -> Results:
        """Find the cells in each image, and add them up by patient.

        Args:
            images: One or several files, folders, folders of patients, encoded images, or uint8 RGB arrays. Those
                that are not given as a folder count as the patient `all`.

        Returns:
            The cells of each photo, and each patient's result. A photo that cannot be read gets an `error`.

        Raises:
            UserError: If a folder holds no photo.
        """
        inputs, notes = _inputs(images)
        photos = [result for result, _ in self.stream(inputs)]
        by_patient: dict[str, list[PhotoResult]] = defaultdict(list)
        for photo in photos:
            if photo.patient is not None:
                by_patient[photo.patient].append(photo)
        patients = {name: self.add_up(list(map(PhotoCount.of, results))) for name, results in by_patient.items()}
        for name, results in by_patient.items():
            for photo in results:
                photo.copy_of = patients[name].copies.get(photo.name)
        return Results(photos, patients, [self.learnt_from, *notes])

    def add_up(self, photos: Sequence[PhotoCount]) -> PatientResult:
        return self.tally(photos, self.quality_of(photos)).result

    def quality_of(self, photos: Sequence[PhotoCount]) -> Verdict | None:
        observations = [photo.observation for photo in photos if photo.observation]
        return self._check.verdict(observations) if self._check else None

    def stream[T](
        self, inputs: Sequence[Input], then: Callable[[Photo, PhotoResult], T] | None = None
    ) -> Iterator[tuple[PhotoResult, T | None]]:
        """In order, on all cores, holding only a few photos at a time. `then` sees each while it is still decoded."""
        by_patient = defaultdict(list)
        for at, given in enumerate(inputs):
            by_patient[given.patient].append(at)
        checked = {at for positions in by_patient.values() for at in evenly(positions, CHECKED_PHOTOS)}

        def work(at: int) -> tuple[PhotoResult, T | None]:
            image, name, patient, problem = inputs[at]
            if problem:
                return PhotoResult(name, patient, error=problem), None
            try:
                photo = Photo.of(image, name, self.mpp)
                result = self.examine(photo, name, patient, at in checked)
            except (UserError, OSError) as error:
                return PhotoResult(name, patient, error=str(error)), None
            except MemoryError:
                return PhotoResult(name, patient, error=f"{name}: is too large for the free memory. Shrink it."), None
            return result, then(photo, result) if then else None

        return in_threads(work, range(len(inputs)), self.threads)

    def examine(self, photo: Photo, name: str = "image", patient: str | None = None, check: bool = True) -> PhotoResult:
        cells = self.find_cells(photo, name)
        observation = self._check.observe(photo, cells) if check and self._check else None
        sketch = sketch_of(photo.thumbnail(THUMBNAIL))
        return PhotoResult(name, patient, photo.size, cells, observation=observation, sketch=sketch)

    def find_here(self, photo: Photo, name: str = "") -> list[Cell]:
        return self.cells_of(self.pipeline.find(photo, float(self._least_scores.min())))

    def cells_of(self, found: Prediction) -> list[Cell]:
        if not isinstance(found, Detections):
            label = int(called(found, self.spec.decision_weights))
            return [Cell(self.classes[label], float(found[label]), None, self._by_class(found))]
        found = counted_cells(found, self._least_scores)
        scores = self.spec.confidence(found).tolist()
        boxes = found.xyxy.tolist()
        cells = []
        for at, label in enumerate(found.classes):
            probabilities = None if found.probabilities is None else self._by_class(found.probabilities[at])
            cells.append(Cell(self.classes[label], scores[at], tuple(boxes[at]), probabilities))
        return cells

    def _by_class(self, probabilities: np.ndarray) -> dict[str, float] | None:
        return None if np.isnan(probabilities[0]) else dict(zip(self.classes, probabilities.tolist(), strict=False))


def _inputs(images: Image | Iterable[Image]) -> tuple[list[Input], list[str]]:
    is_single = isinstance(images, str | os.PathLike | bytes) or (isinstance(images, np.ndarray) and images.ndim < 4)
    given: Iterable[Image] = [images] if is_single else images  # type: ignore[assignment, list-item]
    inputs, notes = [], []
    for at, image in enumerate(given):
        if isinstance(image, bytes | np.ndarray):
            inputs.append(Input(image, f"image {at}", "all"))
        elif not isinstance(image, str | os.PathLike):
            raise UserError(f"Image {at} is a {type(image).__name__}. Give a path, encoded bytes or a NumPy array.")
        elif (path := Path(image).expanduser()).is_dir():
            listing = list_sources(path, PHOTO_SUFFIXES, "photo")
            inputs += map(Input.of, listing.sources)
            notes += listing.notes
        else:
            inputs.append(Input(path, str(path), "all"))
    return inputs, notes
