"""`predict`'s page: each patient's result, and the cells that it rests on, least certain first."""

import heapq
from collections import defaultdict
from collections.abc import Mapping
from itertools import count
from typing import NamedTuple

import numpy as np

from bench.clinical.counter import CellCounter
from bench.clinical.counts import Cell, PatientResult, PhotoResult
from bench.core.errors import counted, some
from bench.core.geometry import squares_around
from bench.core.roles import Roles
from bench.imaging.photo import Photo
from bench.report.document import RESEARCH_ONLY, Document, Table
from bench.report.wording import number, percent
from bench.scoring.marrow import CALL_PERCENT, PlasmaShare

Shown = tuple[Cell, np.ndarray]

_THUMBNAIL = 88
_MOST_CELLS, _MOST_PER_PATIENT = 2400, 500  # on the page
_PREPARATIONS = {"accepted": "as validated", "outside": "OUTSIDE", "cannot tell": "cannot tell"}


class _Kept(NamedTuple):
    """A heap of these has the most certain cell on top."""

    doubt: float
    order: int
    pixels: np.ndarray
    caption: str
    photo: str


class LeastCertain:
    """Keeps a fixed number of pictures, however many photos pass."""

    def __init__(self, roles: Roles, patients: int) -> None:
        self.room, self._counted = min(_MOST_PER_PATIENT, _MOST_CELLS // patients), set(roles.counted)
        self.heaps: dict[str, list[_Kept]] = defaultdict(list)
        self._order = count(0, -1)

    def pictures(self, photo: Photo, result: PhotoResult) -> list[Shown]:
        """Only of cells that may still get a place."""
        if result.patient is None or not self.room:
            return []
        heap = self.heaps.get(result.patient, [])
        most_certain = -heap[0].doubt if len(heap) >= self.room else np.inf
        cells = [cell for cell in result.cells if cell.label in self._counted and cell.score < most_certain]
        boxes = np.reshape([cell.box or (0, 0, *photo.size) for cell in cells], (-1, 4))
        return list(zip(cells, photo.previews(squares_around(boxes, photo.size, 0.2), _THUMBNAIL), strict=True))

    def add(self, result: PhotoResult, shown: list[Shown]) -> None:
        for cell, pixels in shown:
            heap, caption = self.heaps[str(result.patient)], f"{cell.label} {cell.score:.2f}\n{result.name}"
            heapq.heappush(heap, _Kept(-cell.score, next(self._order), np.array(pixels), caption, result.name))
            if len(heap) > self.room:
                heapq.heappop(heap)


def call_of(marrow: PlasmaShare) -> str:
    return {"diseased": f"{CALL_PERCENT}% or more", "normal": f"below {CALL_PERCENT}%"}.get(
        marrow.call or "", "no call"
    )


def settledness(patient: PatientResult) -> str:
    if not patient.settled:
        return f"not settled ({'; '.join(patient.doubts)}): {'; '.join(patient.advice)}"
    return "settled" if patient.marrow else "complete"


def prediction_document(
    counter: CellCounter, patients: Mapping[str, PatientResult], cells: LeastCertain, notes: list[str]
) -> Document:
    roles, run_names = counter.roles, " and ".join(run.name for run in counter.runs)
    document = Document(
        _title(roles),
        lines=_method(counter),
        notes=[RESEARCH_ONLY, counter.learnt_from, *notes],
        tables=[_patient_table(roles, patients)],
        facts={"Run": run_names, "Model": counter.spec.name},
    )
    if roles.leukocytes:
        document.tables.append(_differential_table(roles, patients))
    for name, patient in patients.items():
        document.notes += [f"{name}: {note}" for note in _patient_notes(patient)]
        kept = [cell for cell in sorted(cells.heaps[name], reverse=True) if cell.photo not in patient.copies]
        if kept:
            heading = f"{name}: {len(kept):,} of {counted(patient.counted, 'counted cell')}, least certain first"
            document.galleries[heading] = [(cell.pixels, cell.caption) for cell in kept]
    return document


def _title(roles: Roles) -> str:
    if roles.plasma:
        return "Plasma cells"
    return "Differential count" if roles.leukocytes else "Cell counts"


def _patient_notes(patient: PatientResult) -> list[str]:
    notes = [] if patient.settled else [f"{settledness(patient)}."]
    if patient.quality and (warning := patient.quality.warning("count")):
        notes.append(warning)
    if patient.copies:
        pairs = some(f"{copy} of {original}" for copy, original in patient.copies.items())
        notes.append(f"{counted(len(patient.copies), 'photo')} not counted again, being a copy: {pairs}.")
    return notes


def _patient_table(roles: Roles, patients: Mapping[str, PatientResult]) -> Table:
    rows = []
    for name, patient in patients.items():
        marrow, used = patient.marrow, patient.photos - len(patient.unreadable) - len(patient.copies)
        photos = f"{used:,}" if used == patient.photos else f"{used:,} of {patient.photos:,}"
        rows.append(
            [
                name,
                photos if patient.complete else f"{photos}, incomplete",
                *map(number, patient.counts.values()),
                *([percent(marrow.share, marrow.interval), call_of(marrow)] if marrow else []),
                settledness(patient) if patient.settled else "not settled",
                _PREPARATIONS[patient.quality.verdict] if patient.quality else "not checked",
            ]
        )
    of_marrow = ["Plasma share", "Call"] if roles.plasma else []
    return Table("Patients", ["Patient", "Photos", *roles.classes, *of_marrow, "Count", "Preparation"], rows)


def _differential_table(roles: Roles, patients: Mapping[str, PatientResult]) -> Table:
    rows = [
        [name, *(percent(share.share, share.interval) for share in patient.differential.values())]
        for name, patient in patients.items()
        if patient.differential
    ]
    return Table("Differential", ["Patient", *roles.leukocytes], rows)


def _method(counter: CellCounter) -> list[str]:
    roles, tiling, lines = counter.roles, counter.spec.preprocessing.tiling, []
    if counter.spec.task == "detection":
        lines.append(f"Cells count from confidence {counter.thresholds.describe(counter.classes)}.")
    lines.append(f"Roles: {roles}.")
    if roles.plasma or roles.leukocytes:
        lines.append("Brackets are 95% Wilson intervals: they cover the sampling of cells, not the model's mistakes.")
    elif roles.having("plasma_cell"):
        lines.append("No plasma share: the run knows no other nucleated cell.")
    if tiling and not counter.mpp:
        lines.append(
            f"A photo that states no resolution is taken at {tiling.source_mpp:g} µm per pixel, as in training."
        )
    return lines
