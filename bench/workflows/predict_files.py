"""`predict`'s tables, overlays and labels, written photo by photo."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import cv2
import msgspec

from bench.clinical.counter import CellCounter
from bench.clinical.counts import PatientResult, PhotoResult
from bench.clinical.stored_counts import CELLS, COUNTING, Counting, StoredPhoto
from bench.clinical.tally import PhotoCount
from bench.core.errors import UserError
from bench.core.files import csv_rows, write_json, write_text
from bench.imaging.photo import Photo
from bench.report.document import Document
from bench.report.overlay import overlay

LabelFormat = Literal["yolo", "coco"]

SUMMARY_FORMAT = 1
FILES = ("summary.json", "detections.csv", "classes.csv", "counts.csv", "patients.csv", "report.html", CELLS, COUNTING)


class PredictionFiles:
    def __init__(self, folder: Path, counter: CellCounter, labels: LabelFormat | None, overlays: bool) -> None:
        self.folder, self.counter, self.labels, self.overlays = folder, counter, labels, overlays
        self.classes, self.has_boxes = counter.classes, counter.spec.task == "detection"
        self._coco_images: list[dict[str, Any]] = []
        self._coco_boxes: list[dict[str, Any]] = []
        if labels and not self.has_boxes:
            raise UserError(f"labels={labels} needs a detector; a classifier's results are in classes.csv.")

    def names_for(self, photos: Sequence[str]) -> list[str]:
        """The overlays and label files that these photos will get."""
        names = list(map(_overlay_name, photos)) if self.overlays else []
        if self.labels == "coco":
            return [*names, "labels/annotations.json"]
        owners = {"labels/classes.txt": "the list of classes"} if self.labels else {}
        for photo in photos if self.labels else ():
            if owners.setdefault(_label_name(photo), photo) != photo:
                raise UserError(f"{photo} would share the file {_label_name(photo)}. Rename it, or use labels=coco.")
        return [*names, *owners]

    def write_overlay(self, photo: Photo, result: PhotoResult) -> None:
        if self.overlays:
            cells = [(self.classes.index(cell.label), cell.label, cell.score, cell.box) for cell in result.cells]
            pixels = cv2.cvtColor(overlay(photo, cells), cv2.COLOR_RGB2BGR)
            self._write(
                _overlay_name(result.name), cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()
            )

    @contextmanager
    def tables(self) -> Iterator[None]:
        name, corners = ("detections.csv", ["x1", "y1", "x2", "y2"]) if self.has_boxes else ("classes.csv", [])
        with (
            csv_rows(self.folder / name, ["file", "class", "score", *corners]) as self._add_cell,
            csv_rows(
                self.folder / "counts.csv", ["file", "patient", *self.classes, "error", "copy_of"]
            ) as self._add_photo,
            (self.folder / CELLS).open("wb") as self._stored_photos,
        ):
            yield

    def add_cells(self, result: PhotoResult, path: Path) -> None:
        self._stored_photos.write(msgspec.json.encode(StoredPhoto.of(result, path)) + b"\n")
        for cell in result.cells:
            self._add_cell([result.name, cell.label, cell.score, *(cell.box or ())])
        if self.labels and result.size:
            boxes = [(self.classes.index(cell.label), *cell.box) for cell in result.cells if cell.box]
            add_labels = self._add_yolo_labels if self.labels == "yolo" else self._add_coco_labels
            add_labels(result.name, boxes, *result.size)

    def add_counts(
        self, patient: str | None, photos: Sequence[PhotoCount], copies: Mapping[str, str], errors: Mapping[str, str]
    ) -> None:
        for photo in photos:
            counts = ["" if photo.is_unreadable else photo.counts.get(name, 0) for name in self.classes]
            self._add_photo([photo.name, patient, *counts, errors.get(photo.name), copies.get(photo.name)])

    def finish(self, patients: Mapping[str, PatientResult], document: Document) -> None:
        if self.labels == "yolo":
            write_text(self.folder / "labels" / "classes.txt", "".join(f"{name}\n" for name in self.classes))
        elif self.labels == "coco":
            coco = {
                "info": {"description": "Model-labelled by cellbench"},
                "images": self._coco_images,
                "annotations": self._coco_boxes,
                "categories": [{"id": number, "name": name} for number, name in enumerate(self.classes, start=1)],
            }
            write_json(self.folder / "labels" / "annotations.json", coco, indent=-1)
        rows = [[("patient", name), *_patient_columns(patient)] for name, patient in patients.items()]
        with csv_rows(
            self.folder / "patients.csv", [heading for heading, _ in rows[0]] if rows else ["patient"]
        ) as add:
            for row in rows:
                add(value for _, value in row)
        write_text(self.folder / "report.html", document.html())
        counting = Counting(
            model=self.counter.spec.name,
            digest=self.counter.digest(),
            learnt_from=self.counter.learnt_from,
            rules=self.counter.tally.rules,
            quality={name: patient.quality for name, patient in patients.items()},
        )
        write_json(self.folder / COUNTING, counting, indent=-1)
        summary = {
            "format": SUMMARY_FORMAT,
            "model": self.counter.spec.name,
            "learnt_from": self.counter.learnt_from,
            "threshold": self.counter.threshold,
            "class_thresholds": self.counter.class_thresholds,
            "roles": {name: self.counter.roles.describe(name) for name in self.classes},
            "notes": document.notes,
            "patients": patients,
        }
        write_json(self.folder / "summary.json", summary)

    def _write(self, name: str, content: bytes) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(content)

    def _add_yolo_labels(self, name: str, boxes: Sequence[tuple], width: int, height: int) -> None:
        rows = [
            f"{label} {(x1 + x2) / 2 / width:.6f} {(y1 + y2) / 2 / height:.6f} "
            f"{(x2 - x1) / width:.6f} {(y2 - y1) / height:.6f}\n"
            for label, x1, y1, x2, y2 in boxes
        ]
        self._write(_label_name(name), "".join(rows).encode())

    def _add_coco_labels(self, name: str, boxes: Sequence[tuple], width: int, height: int) -> None:
        image_id = len(self._coco_images) + 1
        self._coco_images.append({"id": image_id, "file_name": name, "width": width, "height": height})
        for label, x1, y1, x2, y2 in boxes:
            bbox = [x1, y1, round(x2 - x1, 1), round(y2 - y1, 1)]
            ids = {"id": len(self._coco_boxes) + 1, "image_id": image_id, "category_id": label + 1}
            self._coco_boxes.append(ids | {"bbox": bbox, "area": round(bbox[2] * bbox[3], 1), "iscrowd": 0})


def _overlay_name(photo: str) -> str:
    return f"overlays/{photo}" if photo.lower().endswith((".jpg", ".jpeg")) else f"overlays/{photo}.jpg"


def _label_name(photo: str) -> str:
    return f"labels/{PurePosixPath(photo).with_suffix('.txt')}"


def _patient_columns(patient: PatientResult) -> list[tuple[str, object]]:
    """As pairs, since a class may be named like one of the other columns."""
    columns: list[tuple[str, object]] = [("photos", patient.photos), ("complete", patient.complete)]
    columns += patient.counts.items()
    if marrow := patient.marrow:
        shares = zip(("plasma_share", "low", "high"), (marrow.share, *(marrow.interval or (None, None))), strict=True)
        columns += [(heading, share and round(share, 4)) for heading, share in shares]
        columns.append(("call", marrow.call))
    if patient.differential is not None:
        columns.append(("leukocytes", sum(share.count for share in patient.differential.values())))
    columns += [("settled", patient.settled), ("doubts", "; ".join(patient.doubts))]
    if patient.quality:
        columns += [("preparation", patient.quality.verdict), ("quality", patient.quality.quality)]
    return columns
