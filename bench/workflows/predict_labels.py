"""`predict labels=`: its `out` as a dataset, to correct in a labelling tool and then to learn from."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.clinical.counter import CellCounter
from bench.clinical.stored_counts import stored_photos
from bench.core.errors import UserError
from bench.data.labelled_photos import (
    IMAGES,
    LABEL_FILES,
    SETTINGS,
    Label,
    LabelFormat,
    LabelledPhoto,
    dataset_files,
    yolo_name,
)
from bench.data.reviewed import REVIEWED
from bench.data.sources import COPIES_MARKER, Source
from bench.runs.results_folder import ResultsFolder


class LabelFiles:
    """A folder `images` or a `data.yaml` of the user's own in `out` stays as it is."""

    def __init__(self, kind: LabelFormat, counter: CellCounter, sources: Sequence[Source], out: ResultsFolder) -> None:
        self.kind, self.classes, self.out, images = kind, counter.classes, out.path, out.path / IMAGES
        if (kind == "csv") == (counter.spec.task == "detection"):
            fitting = "labels=yolo or labels=coco" if kind == "csv" else "labels=csv"
            raise UserError(f"labels={kind} doesn't fit a run for {counter.spec.task}. Use {fitting}.")
        self._copies_photos = not images.exists() or not any(images.iterdir()) or (images / COPIES_MARKER).exists()
        lie_there = all((images / source.name).resolve() == source.path.resolve() for source in sources)
        self._is_dataset = self._copies_photos or lie_there
        self._left_alone = out.foreign([SETTINGS]) if self._is_dataset else [SETTINGS, REVIEWED]
        names = [LABEL_FILES[kind], *({REVIEWED} - set(self._left_alone))]
        names += _yolo_names(sources) if kind == "yolo" else []
        names += [f"{IMAGES}/{source.name}" for source in sources if self._copies_photos]
        out.refuse_to_replace(names)

    def note(self) -> str:
        if not self._is_dataset:
            return f"The photos were not copied to their labels, since {self.out / IMAGES} holds others of yours."
        return (
            f"The labels are the model's. Correct them, put yes in {REVIEWED} for photos that were right as they were, "
            f"and give `adapt` dataset={self.out}."
        )

    def write(self, folder: Path) -> None:
        """From the cells that are stored in this folder."""
        for name, content in dataset_files(self.classes, self._labelled(folder), self.kind):
            if name not in self._left_alone:
                _with_parents(folder / name).write_bytes(content)
        if self._copies_photos:
            _with_parents(folder / IMAGES / COPIES_MARKER).touch()

    def _labelled(self, folder: Path) -> Iterator[LabelledPhoto]:
        for photo in stored_photos(folder):
            if photo.size:
                if self._copies_photos:
                    shutil.copyfile(photo.file, _with_parents(folder / IMAGES / photo.name))
                labels = [Label(cell.label, cell.box) for cell in photo.cells]
                yield LabelledPhoto(photo.name, photo.patient, photo.size, labels)


def _yolo_names(sources: Sequence[Source]) -> list[str]:
    owners = {LABEL_FILES["yolo"]: "the list of classes"}
    for photo in (source.name for source in sources):
        if owners.setdefault(yolo_name(photo), photo) != photo:
            raise UserError(f"{photo} would share the file {yolo_name(photo)}. Rename it, or use labels=coco.")
    return list(owners)


def _with_parents(file: Path) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    return file
