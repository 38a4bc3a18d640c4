"""`predict` as a function: from photos to a folder of results, holding one patient's counts at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from bench.clinical.counter import CellCounter, Input
from bench.clinical.counts import PatientResult, PhotoResult
from bench.clinical.loading import CounterSettings
from bench.clinical.tally import PhotoCount
from bench.core.errors import counted, some
from bench.core.files import digest_of
from bench.data.labelled_photos import LabelFormat
from bench.data.sources import PHOTO_SUFFIXES, Listing, list_sources
from bench.imaging.photo import Photo
from bench.report.count_wording import how_to_review
from bench.report.document import Document
from bench.report.least_certain import LeastCertain, Shown
from bench.report.predict_page import prediction_document
from bench.runs.results_folder import ResultsFolder, input_key
from bench.workflows.predict_files import FILES, PredictionFiles, overlay_name
from bench.workflows.predict_labels import LabelFiles

_NAMED_ERRORS = 20


class PredictSettings(CounterSettings, frozen=True, kw_only=True, forbid_unknown_fields=True):
    source: str
    labels: LabelFormat | None
    overlays: bool
    out: str


class Counted(NamedTuple):
    document: Document
    unreadable: list[str]
    photos: int


def predict(settings: PredictSettings) -> Counted:
    out = ResultsFolder(settings.out, "predict", FILES)
    listing = list_sources(settings.source, PHOTO_SUFFIXES, "photo", out.path)
    counter = settings.load(len(listing.sources))
    with holding(out, counter, listing, settings.labels) as folder:
        labels = LabelFiles(settings.labels, counter, listing.sources, out) if settings.labels else None
        out.refuse_to_replace(overlay_name(source.name) for source in listing.sources if settings.overlays)
        return count_cells(counter, listing, PredictionFiles(folder, counter, labels, settings.overlays), out)


@contextmanager
def holding(out: ResultsFolder, counter: CellCounter, listing: Listing, labels: str | None = None) -> Iterator[Path]:
    """The same command may be run again, on more photos too; nothing else replaces a count."""
    keys = [input_key(source.path, f"{source.group}/{source.name}") for source in listing.sources]
    with out.writing([counter.digest(), counter.mpp, labels], keys) as folder:
        yield folder


def count_cells(counter: CellCounter, listing: Listing, files: PredictionFiles, out: ResultsFolder) -> Counted:
    sources = listing.sources
    cells = LeastCertain(counter.roles, len({source.group for source in sources}))
    patients: dict[str, PatientResult] = {}
    errors: dict[str, str] = {}
    shared = _SharedPhotos()

    def while_decoded(photo: Photo, result: PhotoResult) -> list[Shown]:
        files.write_overlay(photo, result)
        return cells.pictures(photo, result)

    results = counter.stream(list(map(Input.of, sources)), while_decoded)
    progress = tqdm(results, "Predicting", len(sources), leave=False, unit="photo", delay=1, disable=None)
    paths = (source.path for source in sources)
    with files.tables():
        for patient, of_patient in groupby(progress, key=lambda pair: pair[0].patient):
            photos = []
            for result, shown in of_patient:
                files.add_cells(result, next(paths))
                cells.add(result, shown or [])
                shared.add(result)
                photos.append(PhotoCount.of(result))
                if result.error:
                    errors[result.name] = result.error
            if patient is not None:
                patients[patient] = counter.add_up(photos)
            files.add_counts(patient, photos, patients[patient].copies if patient is not None else {}, errors)
    out.inputs = [key for key, source in zip(out.inputs, sources, strict=True) if source.name not in errors]
    notes = [*list(errors.values())[:_NAMED_ERRORS], *listing.notes, *shared.notes()]
    notes += [files.labels.note()] if files.labels else []
    if any(patient.counted and not patient.settled for patient in patients.values()):
        notes.append(how_to_review(out.path))
    document = prediction_document(counter, patients, cells, notes)
    files.finish(patients, document)
    return Counted(document, list(errors), len(sources))


class _SharedPhotos:
    """One photo among those of two patients is a mix-up that only the lab can resolve."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[str | None, str]] = {}
        self._pairs: list[str] = []

    def add(self, result: PhotoResult) -> None:
        if result.sketch is not None and result.patient is not None and result.cells:
            patient, name = self._first.setdefault(digest_of(result.sketch.tobytes()), (result.patient, result.name))
            if patient != result.patient:
                self._pairs.append(f"{name} and {result.name}")

    def notes(self) -> list[str]:
        if not self._pairs:
            return []
        return [f"Counted for each of two patients: {counted(len(self._pairs), 'photo')} ({some(self._pairs)})."]
