"""`predict`'s tables and overlays, written photo by photo."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path

import cv2
import msgspec

from bench.clinical.counter import CellCounter
from bench.clinical.counts import PatientResult, PhotoResult
from bench.clinical.stored_counts import CELLS, COUNTING, Counting, StoredPhoto
from bench.clinical.tally import PhotoCount
from bench.core.files import csv_rows, write_csv, write_json, write_text
from bench.imaging.photo import Photo
from bench.report.document import Document
from bench.report.overlay import overlay
from bench.workflows.predict_labels import LabelFiles

SUMMARY_FORMAT = 1
FILES = ("summary.json", "detections.csv", "classes.csv", "counts.csv", "patients.csv", "report.html", CELLS, COUNTING)


class PredictionFiles:
    def __init__(self, folder: Path, counter: CellCounter, labels: LabelFiles | None, overlays: bool) -> None:
        self.folder, self.counter, self.labels, self.overlays = folder, counter, labels, overlays
        self.classes, self.has_boxes = counter.classes, counter.spec.task == "detection"

    def write_overlay(self, photo: Photo, result: PhotoResult) -> None:
        if self.overlays:
            cells = [(self.classes.index(cell.label), cell.label, cell.score, cell.box) for cell in result.cells]
            pixels = cv2.cvtColor(overlay(photo, cells), cv2.COLOR_RGB2BGR)
            file = self.folder / overlay_name(result.name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes())

    @contextmanager
    def tables(self) -> Iterator[None]:
        name, corners = ("detections.csv", ["x1", "y1", "x2", "y2"]) if self.has_boxes else ("classes.csv", [])
        of_photos = ["file", "patient", *self.classes, "error", "copy_of"]
        with (
            csv_rows(self.folder / name, ["file", "class", "score", *corners]) as self._add_cell,
            csv_rows(self.folder / "counts.csv", of_photos) as self._add_photo,
            (self.folder / CELLS).open("wb") as self._stored_photos,
        ):
            yield

    def add_cells(self, result: PhotoResult, path: Path) -> None:
        self._stored_photos.write(msgspec.json.encode(StoredPhoto.of(result, path)) + b"\n")
        for cell in result.cells:
            self._add_cell([result.name, cell.label, cell.score, *(cell.box or ())])

    def add_counts(
        self, patient: str | None, photos: Sequence[PhotoCount], copies: Mapping[str, str], errors: Mapping[str, str]
    ) -> None:
        for photo in photos:
            counts = ["" if photo.is_unreadable else photo.counts.get(name, 0) for name in self.classes]
            self._add_photo([photo.name, patient, *counts, errors.get(photo.name), copies.get(photo.name)])

    def finish(self, patients: Mapping[str, PatientResult], document: Document) -> None:
        if self.labels:
            self.labels.write(self.folder)
        leukocytes = self.counter.roles.leukocytes
        rows = [[("patient", name), *_patient_columns(patient, leukocytes)] for name, patient in patients.items()]
        header = [heading for heading, _ in rows[0]] if rows else ["patient"]
        write_csv(self.folder / "patients.csv", header, ([value for _, value in row] for row in rows))
        write_text(self.folder / "report.html", document.html())
        counting = Counting(
            model=self.counter.spec.name,
            digest=self.counter.digest(),
            learnt_from=self.counter.learnt_from,
            rules=self.counter.tally.rules,
            patients=dict(patients),
        )
        write_json(self.folder / COUNTING, counting, indent=-1)
        summary = {
            "format": SUMMARY_FORMAT,
            "model": self.counter.spec.name,
            "learnt_from": self.counter.learnt_from,
            "threshold": self.counter.threshold,
            "class_thresholds": self.counter.class_thresholds,
            "roles": {name: self.counter.roles.describe(name) for name in self.classes},
            "notes": [*document.warnings, *document.notes],
            "patients": patients,
        }
        write_json(self.folder / "summary.json", summary)


def overlay_name(photo: str) -> str:
    return f"overlays/{photo}" if photo.lower().endswith((".jpg", ".jpeg")) else f"overlays/{photo}.jpg"


def _patient_columns(patient: PatientResult, leukocytes: Sequence[str]) -> list[tuple[str, object]]:
    """As pairs, since a class may be named like one of the other columns."""
    columns: list[tuple[str, object]] = [("photos", patient.photos), ("complete", patient.complete)]
    columns += patient.counts.items()
    if marrow := patient.marrow:
        columns += _share_columns(["plasma_share", "low", "high"], marrow.share, *(marrow.interval or ()))
        columns.append(("call", marrow.call))
    if patient.differential is not None:
        columns.append(("leukocytes", sum(share.count for share in patient.differential.values())))
    columns += [("settled", patient.settled), ("doubts", "; ".join(patient.doubts))]
    if patient.quality:
        columns += [("preparation", patient.quality.verdict), ("quality", patient.quality.quality)]
    if marrow or leukocytes:
        columns.append(("corrected", patient.is_corrected))
    if marrow:
        columns += _share_columns(["raw_plasma_share"], marrow.raw_share)
    for name in leukocytes:
        share = (patient.differential or {}).get(name)
        figures = (share.share, *share.interval) if share else ()
        columns += _share_columns([f"{name}_{column}" for column in ("share", "low", "high")], *figures)
    return [*columns, ("warning", patient.warning)]


def _share_columns(headings: Sequence[str], *shares: float | None) -> list[tuple[str, object]]:
    return [(heading, share and round(share, 4)) for heading, share in zip_longest(headings, shares)]
