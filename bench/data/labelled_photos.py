"""A model's labels and a person's corrections, as the files of a dataset. The photos themselves go in `images/`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

import msgspec
import yaml

from bench.core.files import csv_bytes
from bench.data.reviewed import CONFIRMED, CONFIRMED_COLUMNS, REVIEWED, REVIEWED_COLUMNS, labels_digest

LabelFormat = Literal["yolo", "coco", "csv"]
Box = tuple[float, float, float, float]

IMAGES, SETTINGS = "images", "data.yaml"
LABEL_FILES = {"yolo": "labels/classes.txt", "coco": "labels/annotations.json", "csv": "labels.csv"}
_SLACK = 2e-6  # so that rounding puts no YOLO box over the photo's edge


class Label(NamedTuple):
    name: str
    box: Box | None  # None for the whole photo
    is_confirmed: bool = False


class LabelledPhoto(NamedTuple):
    name: str  # below `images/`
    patient: str | None
    size: tuple[int, int]
    labels: Sequence[Label]
    is_checked: bool = False  # a person has gone over all of it
    rejected: Sequence[Box] = ()  # where a person has seen that there is no cell

    @property
    def reviewed(self) -> str:
        confirmed = [label for label in self.labels if label.is_confirmed]
        if self.is_checked or any(label.box is None for label in confirmed):
            return "yes"
        return "partly" if confirmed or self.rejected else "no"


def dataset_files(
    classes: Sequence[str], photos: Iterable[LabelledPhoto], kind: LabelFormat = "yolo"
) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content. A classifier's labels take the kind `csv`."""
    reviews, confirmed, kept = [], [], []
    for photo in photos:
        path, boxed = f"{IMAGES}/{photo.name}", [label for label in photo.labels if label.box]
        digest = labels_digest([label.name for label in photo.labels], [label.box for label in boxed])
        reviews.append([path, photo.patient, photo.reviewed, digest])
        if photo.reviewed == "partly":
            confirmed += [[path, name, *(box or ())] for name, box, is_confirmed in boxed if is_confirmed]
            confirmed += [[path, "not a cell", *box] for box in photo.rejected]
        if kind == "yolo":
            yield yolo_name(photo.name), _yolo_rows(photo, classes).encode()
        else:
            kept.append(photo)
    if kind == "yolo":
        yield LABEL_FILES[kind], "".join(f"{name}\n" for name in classes).encode()
        yield SETTINGS, yaml.safe_dump({"train": IMAGES, "names": list(classes)}, allow_unicode=True).encode()
    elif kind == "coco":
        yield LABEL_FILES[kind], msgspec.json.encode(_coco(kept, classes))
    else:
        rows = [[f"{IMAGES}/{photo.name}", label.name] for photo in kept for label in photo.labels]
        yield LABEL_FILES[kind], csv_bytes(["file", "label"], rows)
    yield REVIEWED, csv_bytes(REVIEWED_COLUMNS, reviews)
    if confirmed:
        yield CONFIRMED, csv_bytes(CONFIRMED_COLUMNS, confirmed)


def yolo_name(photo: str) -> str:
    return f"labels/{PurePosixPath(photo).with_suffix('.txt')}"


def _boxes(photo: LabelledPhoto, classes: Sequence[str]) -> list[tuple[int, float, float, float, float]]:
    return [(classes.index(label.name), *label.box) for label in photo.labels if label.box]


def _yolo_rows(photo: LabelledPhoto, classes: Sequence[str]) -> str:
    width, height = photo.size
    return "".join(
        f"{label} {(x1 + x2) / 2 / width:.6f} {(y1 + y2) / 2 / height:.6f} "
        f"{(x2 - x1) / width - _SLACK:.6f} {(y2 - y1) / height - _SLACK:.6f}\n"
        for label, x1, y1, x2, y2 in _boxes(photo, classes)
    )


def _coco(photos: Sequence[LabelledPhoto], classes: Sequence[str]) -> dict[str, object]:
    images = []
    boxes: list[dict[str, object]] = []
    for number, photo in enumerate(photos, start=1):
        images.append({"id": number, "file_name": photo.name, "width": photo.size[0], "height": photo.size[1]})
        for label, x1, y1, x2, y2 in _boxes(photo, classes):
            bbox = [x1, y1, round(x2 - x1, 1), round(y2 - y1, 1)]
            ids = {"id": len(boxes) + 1, "image_id": number, "category_id": label + 1}
            boxes.append({**ids, "bbox": bbox, "area": round(bbox[2] * bbox[3], 1), "iscrowd": 0})
    return {
        "info": {"description": "Model-labelled by cellbench"},
        "images": images,
        "annotations": boxes,
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes, start=1)],
    }
