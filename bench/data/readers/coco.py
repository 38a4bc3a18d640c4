"""COCO: one JSON file, or one per split. Boxes are not clipped, so that AP equals pycocotools'."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count, pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from bench.core.dataset import Boxes, Dataset, Finding, ImageRef, Sample
from bench.core.errors import UserError
from bench.core.files import decode_json, read_text
from bench.core.geometry import turned
from bench.data.collector import Collector
from bench.data.layout import Layout, split_in, typed_path, walk
from bench.data.name_index import NameIndex
from bench.data.settings import DatasetSettings

Id = int | str


class CocoImage(msgspec.Struct, gc=False):
    id: Id
    file_name: str = ""
    width: float | None = None
    height: float | None = None

    @property
    def size(self) -> tuple[int, int] | None:
        """None where the file leaves it to the image."""
        size = round(self.width or 0), round(self.height or 0)
        return size if min(size) > 0 else None


class CocoCategory(msgspec.Struct, gc=False):
    id: Id
    name: str | int
    supercategory: str | None = None


class _Attributes(msgspec.Struct, gc=False):
    rotation: float | None = None  # CVAT's, in degrees about the box's centre


class CocoBox(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    iscrowd: bool | float | None = False
    attributes: _Attributes | list | None = None

    @property
    def rotation(self) -> float:
        return (self.attributes.rotation or 0) if isinstance(self.attributes, _Attributes) else 0


class CocoFile(msgspec.Struct):
    images: list[CocoImage]
    annotations: list[CocoBox]
    categories: list[CocoCategory]


class _Labelled(NamedTuple):
    image: CocoImage
    boxes: Boxes


def read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    collector = Collector(path, settings.labels.class_names)
    for file, text in annotation_files(path).items():
        split = None if path.is_file() else split_in(file.parent.relative_to(path), file.name)
        categories, labelled = _parse(file, text, collector)
        paths = find_images([image for image, _ in labelled], file, split, layout)
        for (image, boxes), found in zip(labelled, paths, strict=True):
            fields = {"labels": boxes, "split": split, "source_id": image.id, "source_classes": categories}
            collector.add(layout.sample(found, image.size, **fields), clip=False)
    return collector.finish(settings.name, "detection")


def read_truth(file: Path, split: str) -> Dataset:
    """One file's labels as one split, with no look at the images."""
    collector = Collector(file)
    categories, labelled = _parse(file, read_text(file), collector)
    names_differ = len({image.file_name for image, _ in labelled if image.file_name}) == len(labelled)
    samples = []
    for image, boxes in labelled:
        path = typed_path(image.file_name)
        name = path.as_posix() if names_differ else str(image.id)
        ref = ImageRef(path, image.size or (0, 0))
        samples.append(Sample(name, ref, boxes, split, source_id=image.id, source_classes=categories))
    collector.add_unclipped(samples)
    return collector.finish(file.name, "detection")


def corners(bboxes: np.ndarray, file: Path) -> np.ndarray:
    """From x, y, width, height."""
    if len(faulty := np.flatnonzero(~np.isfinite(bboxes).all(axis=1) | (bboxes[:, 2:] < 0).any(axis=1))):
        raise UserError(f"{file}, box {faulty[0] + 1}: {bboxes[faulty[0]].tolist()} is not [x, y, width, height].")
    return np.hstack([bboxes[:, :2], bboxes[:, :2] + bboxes[:, 2:]])


def annotation_files(path: Path) -> dict[Path, str]:
    if path.is_file():
        return {path: read_text(path)}
    files = [file for file in walk(path, {".json"}) if not file.name.startswith(("captions_", "person_keypoints_"))]
    texts = {file: text for file in files if '"annotations"' in (text := read_text(file))}
    if not texts:
        raise UserError(f"{path}: holds no COCO JSON file. Set dataset.path to that file, or to its folder.")
    # A file of everything often lies beside its splits.
    return {file: text for file, text in texts.items() if split_in(file.parent.relative_to(path), file.name)} or texts


def _parse(file: Path, text: str, collector: Collector) -> tuple[dict[Id, str], list[_Labelled]]:
    coco = decode_json(text, CocoFile, file, "a COCO file with images, annotations and categories")
    names = _category_names(coco, file)
    classes = {str(key): collector.class_index(name, file) for key, name in names.items()}
    images = {str(image.id): image for image in coco.images}
    if len(images) < len(coco.images):
        raise UserError(f"{file}: two images have the same id. Give each its own.")
    ordered = sorted(coco.images, key=lambda image: (isinstance(image.id, str), image.id))  # COCO's order breaks ties
    owner = _looked_up(coco, "image_id", {str(image.id): at for at, image in enumerate(ordered)}, file, "images")
    labels = _looked_up(coco, "category_id", classes, file, "categories")
    xyxy = corners(bboxes_of(coco.annotations), file)
    rotated = {row: box for row, box in enumerate(coco.annotations) if box.attributes and box.rotation}
    xyxy[list(rotated)] = turned(xyxy[list(rotated)], np.array([box.rotation for box in rotated.values()]))
    collector.findings += [Finding("turned", images[str(box.image_id)].file_name) for box in rotated.values()]
    boxes = Boxes.of(xyxy, labels, [bool(box.iscrowd) for box in coco.annotations])[np.argsort(owner, kind="stable")]
    bounds = pairwise([0, *np.bincount(owner, minlength=len(ordered)).cumsum().tolist()])
    return names, [_Labelled(image, boxes[start:stop]) for image, (start, stop) in zip(ordered, bounds, strict=True)]


def _looked_up(coco: CocoFile, key: str, positions: Mapping[str, int], file: Path, listed_in: str) -> np.ndarray:
    values, value_of_box = distinct(map(attrgetter(key), coco.annotations))
    found = np.array([positions.get(str(value), -1) for value in values], np.int64)[value_of_box]
    if len(unknown := np.flatnonzero(found < 0)):
        value = values[value_of_box[unknown[0]]]
        raise UserError(f"{file}, box {unknown[0] + 1}: {key} {value} is not among `{listed_in}`. Add it there.")
    return found


def bboxes_of(rows: Sequence[Any]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(map(attrgetter("bbox"), rows)), np.float64, 4 * len(rows)).reshape(-1, 4)


def distinct(values: Iterable[Id]) -> tuple[list[Id], np.ndarray]:
    """Each value once, and where each of those given stands among them."""
    positions: dict[Id, int] = defaultdict(count().__next__)
    indices = np.fromiter(map(positions.__getitem__, values), np.int64)
    return list(positions), indices


def _category_names(coco: CocoFile, file: Path) -> dict[Id, str]:
    if len({str(category.id) for category in coco.categories}) < len(coco.categories):
        raise UserError(f"{file}: two categories have the same id. Give each its own.")
    used = set(map(str, {box.category_id for box in coco.annotations}))
    # Roboflow lists the parent of all classes as one more category.
    parents = {category.supercategory for category in coco.categories if category.supercategory != category.name}
    kept = [category for category in coco.categories if str(category.id) in used or category.name not in parents]
    return {category.id: str(category.name) for category in kept}


def find_images(images: list[CocoImage], file: Path, split: str | None, layout: Layout) -> list[Path]:
    """Beside the file, or else wherever in the dataset's folder their names fit. A missing one keeps its name."""
    if nameless := next((image for image in images if not image.file_name), None):
        raise UserError(f"{file}: image {nameless.id} has no file_name. Add it.")
    names = [image.file_name for image in images]
    beside = [layout.image(file.parent / typed_path(name)) for name in names]
    if all(beside):
        return list(filter(None, beside))
    of_split = [path for path in layout.all_images if split_in(Path(layout.id_of(path.parent))) == split]
    pools = [(pool, NameIndex(list(map(layout.id_of, pool)), names)) for pool in (of_split, layout.all_images)]

    def elsewhere(name: str) -> Path:
        for pool, index in pools:
            found = [pool[at] for at in index.matches(name)]
            if len(found) > 1:
                raise UserError(f"{file}: {name} could be {found[0]} or {found[1]}. Add its folder to its file_name.")
            if found:
                return found[0]
        return file.parent / typed_path(name)

    return [path or elsewhere(name) for name, path in zip(names, beside, strict=True)]
