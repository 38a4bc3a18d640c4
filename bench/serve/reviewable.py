"""What `review` shows of a folder: `predict`'s patients, or the mitoses of a slide's hotspot."""

import io
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from bench.clinical.counts import Cell
from bench.clinical.review import NOT_A_CELL, ReviewedPhoto, ShownCell
from bench.clinical.stored_counts import StoredCount, StoredHotspot, read_count
from bench.clinical.tally import Tallied, Tally
from bench.core.errors import UserError
from bench.core.files import digest_of
from bench.imaging.photo import Photo
from bench.imaging.slide import Slide
from bench.serve.messages import ModelInfo, Summary
from bench.serve.page import PREVIEW_SIDE, colours_for
from bench.serve.summary import hotspot_summary, summary_of

_PATCH_MICRONS = 224  # around a mitosis: enough for a model's tile


class FoundPhoto(NamedTuple):
    """As the model left it."""

    name: str
    sample: str
    size: tuple[int, int]
    cells: list[ShownCell]
    error: str | None = None
    neighbours: Sequence[ShownCell] = ()  # that lie in it too, but are reviewed in a patch of their own


class Reviewable(ABC):
    model: ModelInfo
    samples: dict[str, list[FoundPhoto]]
    has_boxes = True
    has_photos = True  # that a person can search for missed cells

    @abstractmethod
    def summary(self, sample: str, answers: Sequence[ReviewedPhoto]) -> Summary: ...

    @abstractmethod
    def pixels(self, photo: FoundPhoto) -> np.ndarray: ...

    @abstractmethod
    def file_content(self, photo: FoundPhoto) -> bytes: ...

    def first_summary(self, sample: str) -> Summary:
        """Before any review."""
        return self.summary(sample, [ReviewedPhoto(photo.cells, False) for photo in self.samples[sample]])


def open_folder(folder: Path, originals: Path | None) -> Reviewable:
    """`originals` is where the photos or the slide are now, if they have moved."""
    stored = read_count(folder)
    return Patients(stored, originals) if isinstance(stored, StoredCount) else Hotspot(stored, originals)


class Patients(Reviewable):
    def __init__(self, stored: StoredCount, originals: Path | None) -> None:
        counting, self._counting = stored.counting, stored.counting
        self._tally, self.has_boxes = Tally(counting.rules), counting.rules.has_boxes
        self.model = _model_info(counting.model, counting.digest, counting.rules.classes, counting.learnt_from)
        self._stored = {photo.name: photo for photo in stored.photos if photo.patient is not None}
        self._files = {name: originals / name if originals else photo.file for name, photo in self._stored.items()}
        self.samples = {name: [] for name in counting.patients}
        for name, photo in self._stored.items():
            cells = [ShownCell(cell.label, cell.score, cell.box) for cell in photo.cells]
            found = FoundPhoto(name, str(photo.patient), photo.size or (0, 0), cells, photo.error)
            self.samples[found.sample].append(found)
        if not self._files:
            raise UserError("No photo of this count belongs to a patient. Give `predict` a folder for each.")
        if not any(file.is_file() for file in self._files.values()):
            raise _moved(next(iter(self._files.values())))

    def first_summary(self, sample: str) -> Summary:
        return summary_of(Tallied(self._counting.patients[sample], [], False), self.model.learnt_from)

    def summary(self, sample: str, answers: Sequence[ReviewedPhoto]) -> Summary:
        photos = [
            self._stored[photo.name]
            .as_count()
            ._replace(counts=_counts_of(answer.cells), cells=answer.cells, is_checked=answer.is_checked)
            for photo, answer in zip(self.samples[sample], answers, strict=True)
        ]
        return summary_of(self._tally(photos, self._counting.patients[sample].quality), self.model.learnt_from)

    def pixels(self, photo: FoundPhoto) -> np.ndarray:
        return self._original(photo).view(min(PREVIEW_SIDE, max(photo.size)))

    def file_content(self, photo: FoundPhoto) -> bytes:
        return self._original(photo).ref.path.read_bytes()

    def _original(self, photo: FoundPhoto) -> Photo:
        file = self._files[photo.name]
        if not file.is_file():
            raise _moved(file)
        original = Photo.of(file)
        if original.size != photo.size:
            raise UserError(f"{file}: has another size than when it was counted. Restore it, or count again.")
        return original


class Hotspot(Reviewable):
    """Each mitosis is a patch of the slide."""

    has_photos = False

    def __init__(self, stored: StoredHotspot, originals: Path | None) -> None:
        file = originals or stored.file
        file = file / stored.file.name if file.is_dir() else file
        if not file.is_file():
            raise _moved(file)
        self._slide = Slide(file, stored.mpp)
        self._count = stored.count
        self._side = round(_PATCH_MICRONS / stored.mpp)
        self.model = _model_info("mitosis detector", digest_of(stored.count), stored.count.classes, stored.learnt_from)
        self._corners: dict[str, np.ndarray] = {}
        self.samples = {file.name: [self._patch(cell, stored.mitoses) for cell in stored.mitoses]}

    def summary(self, sample: str, answers: Sequence[ReviewedPhoto]) -> Summary:
        return hotspot_summary(self._count, [answer.cells[0] for answer in answers], self.model.learnt_from)

    def pixels(self, photo: FoundPhoto) -> np.ndarray:
        x, y = self._corners[photo.name].tolist()
        return self._slide.read((x, y, x + self._side, y + self._side), photo.size)

    def file_content(self, photo: FoundPhoto) -> bytes:
        """A TIFF, which states its resolution."""
        file, per_inch = io.BytesIO(), 25_400 / self._slide.mpp
        Image.fromarray(self.pixels(photo)).save(file, "TIFF", compression="tiff_adobe_deflate", dpi=(per_inch,) * 2)
        return file.getvalue()

    def _patch(self, mitosis: Cell, mitoses: Sequence[Cell]) -> FoundPhoto:
        centre = _corners_of(mitosis).mean(axis=0).round().astype(int)
        corner, path = centre - self._side // 2, self._slide.path
        name = f"{path.stem}_x{centre[0]}_y{centre[1]}.tif"
        self._corners[name] = corner

        def shown(cell: Cell) -> ShownCell:
            return ShownCell(cell.label, cell.score, tuple((_corners_of(cell) - corner).round(1).ravel().tolist()))

        inside = [cell for cell in mitoses if (abs(_corners_of(cell) - centre) <= self._side // 2).all()]
        neighbours = [shown(cell) for cell in inside if cell is not mitosis]
        return FoundPhoto(name, path.name, (self._side, self._side), [shown(mitosis)], neighbours=neighbours)


def _corners_of(cell: Cell) -> np.ndarray:
    return np.reshape(cell.box or (), (2, 2))


def _counts_of(cells: Sequence[ShownCell]) -> Counter[str]:
    return Counter(cell.label for cell in cells if cell.label != NOT_A_CELL)


def _model_info(name: str, digest: str, classes: list[str], learnt_from: str) -> ModelInfo:
    return ModelInfo(
        name=name,
        digest=digest,
        classes=classes,
        learnt_from=learnt_from,
        colours=colours_for(classes),
        long_side=None,
        takes_features=False,
    )


def _moved(file: Path) -> UserError:
    return UserError(f"{file}: is not there. If the photos or the slide have moved, say where to with originals=.")
