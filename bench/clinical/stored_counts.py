"""What `predict` and `slide` leave in their folders, so that a count can be reviewed without the model."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple
from urllib.parse import quote, unquote_to_bytes

import msgspec
import numpy as np

from bench.clinical.counts import Cell, PatientResult, PhotoResult
from bench.clinical.mitotic_range import HotspotCount
from bench.clinical.tally import CountingRules, PhotoCount
from bench.core.errors import UserError
from bench.core.files import decode_json, read_stored

CELLS, COUNTING, HOTSPOT = "cells.jsonl", "counting.json", "hotspot.json"


class StoredPhoto(msgspec.Struct, frozen=True):
    """A line of `cells.jsonl`."""

    name: str
    patient: str | None
    path: str
    size: tuple[int, int] | None
    cells: list[Cell]
    error: str | None
    sketch: bytes | None

    @staticmethod
    def of(result: PhotoResult, path: Path) -> StoredPhoto:
        cells = [Cell(cell.label, cell.score, cell.box) for cell in result.cells]
        sketch = None if result.sketch is None else result.sketch.tobytes()
        return StoredPhoto(result.name, result.patient, stored_path(path), result.size, cells, result.error, sketch)

    @property
    def file(self) -> Path:
        return _file_at(self.path)

    def as_count(self) -> PhotoCount:
        sketch = np.frombuffer(self.sketch, np.uint8) if self.sketch else None
        return PhotoCount(self.name, Counter(cell.label for cell in self.cells), bool(self.error), sketch)


class Counting(msgspec.Struct, frozen=True, kw_only=True):
    """`counting.json`."""

    FORMAT: ClassVar[int] = 1
    format: int = 1
    model: str
    digest: str
    learnt_from: str
    rules: CountingRules
    patients: dict[str, PatientResult]  # before any review


class StoredCount(NamedTuple):
    counting: Counting
    photos: list[StoredPhoto]


class StoredHotspot(msgspec.Struct, frozen=True, kw_only=True):
    """`hotspot.json`: the hotspot that gives a slide its score."""

    FORMAT: ClassVar[int] = 1
    format: int = 1
    path: str
    mpp: float
    learnt_from: str
    mitoses: list[Cell]  # least certain first, in the slide's pixels
    count: HotspotCount

    @property
    def file(self) -> Path:
        return _file_at(self.path)


def read_count(folder: Path) -> StoredCount | StoredHotspot:
    """From the `out` of `predict`, or from that of one slide."""
    if (folder / HOTSPOT).exists():
        return read_stored(folder / HOTSPOT, StoredHotspot, "a cellbench hotspot")
    if not (folder / COUNTING).exists():
        if slides := sorted(folder.glob(f"*/{HOTSPOT}")):
            raise UserError(f"{folder}: holds several slides. Give the folder of one, such as {slides[0].parent}.")
        if (folder / "summary.json").exists():
            raise UserError(f"{folder}: was counted by an older cellbench. Count again, into a new folder.")
        raise UserError(f"{folder}: holds no count. Give the out= of `predict` or `slide`.")
    return StoredCount(read_stored(folder / COUNTING, Counting, "a cellbench count"), list(stored_photos(folder)))


def stored_photos(folder: Path) -> Iterator[StoredPhoto]:
    if not (folder / CELLS).is_file():
        raise UserError(f"{folder}: lacks {CELLS}. Count again, into a new folder.")
    with (folder / CELLS).open(encoding="utf-8", errors="replace") as lines:
        for number, line in enumerate(lines, start=1):
            yield decode_json(line, StoredPhoto, Path(f"{folder / CELLS}, photo {number}"), "a counted photo")


def stored_path(path: Path) -> str:
    """Percent-encoded, since JSON cannot hold a file name that is not UTF-8."""
    return quote(os.fsencode(path.absolute()))


def _file_at(stored: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(stored)))
