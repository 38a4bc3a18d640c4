"""The folder `corrections`: a person's answers, and the dataset that they make.

The answers, a file for each photo, are the record. The dataset is written from them, so a crash loses nothing.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import ClassVar

import msgspec

from bench.clinical.review import NOT_A_CELL, ReviewedPhoto, ShownCell
from bench.core.errors import UserError, say
from bench.core.files import RECORDS_FOLDER, digest_of, read_stored, write_bytes, write_json
from bench.data.labelled_photos import IMAGES, Label, LabelledPhoto, dataset_files, yolo_name
from bench.serve.reviewable import FoundPhoto, Reviewable


class _StoredAnswers(msgspec.Struct):
    FORMAT: ClassVar[int] = 1
    format: int
    photo: str
    found: str  # a digest of the model's cells, which these answer
    cells: list[ShownCell]
    is_checked: bool


class _Written(msgspec.Struct):
    """By which a file that someone has edited is told from ours."""

    FORMAT: ClassVar[int] = 1
    format: int
    digests: dict[str, str]


class Corrections:
    def __init__(self, path: Path, source: Reviewable) -> None:
        self.path, self.source = path, source
        self._photos = {photo.name: photo for photos in source.samples.values() for photo in photos}
        self._image_names = _image_names(list(self._photos))
        self._answers_folder = path / RECORDS_FOLDER / "answers"
        self._answers = dict(map(self._read_answers, sorted(self._answers_folder.glob("[!.]*.json"))))
        self._record = path / RECORDS_FOLDER / "written.json"
        self._written = read_stored(self._record, _Written, "a record").digests if self._record.exists() else {}
        if self._answers:
            self._write_dataset()

    def answers_for(self, photo: FoundPhoto) -> ReviewedPhoto:
        return self._answers.get(photo.name) or ReviewedPhoto(photo.cells, False)

    def is_reviewed(self, sample: str) -> bool:
        return any(photo.name in self._answers for photo in self.source.samples[sample])

    def save(self, changed: Mapping[str, ReviewedPhoto]) -> None:
        """By the photos' names. A photo that is as the model left it leaves the dataset."""
        for name, answers in changed.items():
            photo, file = self._photos[name], self._answers_folder / f"{digest_of(name)}.json"
            if answers == ReviewedPhoto(photo.cells, False):
                file.unlink(missing_ok=True)
                self._answers.pop(name, None)
            else:
                self._write_image(photo)  # first: with its photo gone, an answer would be of no use
                cells = list(answers.cells)
                write_json(file, _StoredAnswers(1, name, digest_of(photo.cells), cells, answers.is_checked), indent=-1)
                self._answers[name] = answers
        self._write_dataset()

    def _read_answers(self, file: Path) -> tuple[str, ReviewedPhoto]:
        stored = read_stored(file, _StoredAnswers, "a review's answers")
        if stored.photo not in self._photos or stored.found != digest_of(self._photos[stored.photo].cells):
            raise UserError(
                f"{self.path}: corrects another count of {stored.photo}. It is still a dataset: rename the folder, "
                "and review this count afresh."
            )
        return stored.photo, ReviewedPhoto(stored.cells, stored.is_checked)

    def _write_dataset(self) -> None:
        classes, has_boxes = self.source.model.classes, self.source.has_boxes
        labelled = {name: self._labelled(self._photos[name]) for name in sorted(self._answers)}
        # To a classifier, a photo of no cell has no label.
        labelled = {name: photo for name, photo in labelled.items() if has_boxes or photo.labels}
        files = dict(dataset_files(classes, labelled.values(), "yolo" if has_boxes else "csv")) if labelled else {}
        images = {self._write_image(self._photos[name]) for name in labelled}
        for name, content in files.items():
            if self._written.get(name) != _digest(content) or not (self.path / name).exists():
                self._replace(name, content)
        for name in self._written.keys() - files.keys() - images:
            self._replace(name, None)
        write_json(self._record, _Written(1, self._written), indent=-1)

    def _labelled(self, photo: FoundPhoto) -> LabelledPhoto:
        cells, is_checked = self._answers[photo.name]
        labels = [Label(cell.label, cell.box, bool(cell.review)) for cell in [*cells, *photo.neighbours]]
        rejected = [label.box for label in labels if label.name == NOT_A_CELL and label.box]
        kept = [label for label in labels if label.name != NOT_A_CELL]
        return LabelledPhoto(self._image_names[photo.name], photo.sample, photo.size, kept, is_checked, rejected)

    def _write_image(self, photo: FoundPhoto) -> str:
        name = f"{IMAGES}/{self._image_names[photo.name]}"
        if name not in self._written or not (self.path / name).exists():
            self._replace(name, self.source.file_content(photo))
        return name

    def _replace(self, name: str, content: bytes | None) -> None:
        """None removes it. A file that isn't as we left it is put aside, never lost."""
        file, digest = self.path / name, None if content is None else _digest(content)
        if not file.resolve().is_relative_to(self.path.resolve()):
            raise UserError(f"{file}: would lie outside {self.path}. Count again, into a new folder.")
        if file.exists() and (present := _digest(file.read_bytes())) not in (self._written.get(name), digest):
            aside = file.replace(file.with_name(f"{file.name}.edited-{present[:8]}"))
            say(f"{file} was changed outside the review. That version is kept as {aside.name}.")
        if content is None:
            file.unlink(missing_ok=True)
            del self._written[name]
        else:
            write_bytes(file, content)
            self._written[name] = _digest(content)


def _image_names(photos: list[str]) -> dict[str, str]:
    """a.jpg and a.png would share a label file, so each keeps its ending in its stem."""
    sharing = Counter(yolo_name(name).casefold() for name in photos)
    shared = [name for name in photos if sharing[yolo_name(name).casefold()] > 1]
    return {name: name for name in photos} | {name: name + PurePosixPath(name).suffix for name in shared}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
