"""LabelMe and AnyLabeling: a JSON file for each image. An outline counts as the box around it."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from bench.core.dataset import Boxes, Dataset, Finding, Sample
from bench.core.errors import UserError, some
from bench.core.files import decode_json, read_text
from bench.data.collector import Collector
from bench.data.layout import Layout, split_in, typed_path, walk
from bench.data.name_index import NameIndex
from bench.data.settings import DatasetSettings

_WITH_NO_AREA = ("point", "points", "line")


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    flags: dict[str, bool] | None = None
    image_path: str | None = None
    image_width: int | None = None
    image_height: int | None = None


def read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    if path.is_file():
        raise UserError(f"{path}: is one file, but dataset=labelme reads a folder of JSON files and images. Give that.")
    collector, files = Collector(path, settings.labels.class_names), list(walk(path, {".json"}))
    index = NameIndex(list(map(layout.id_of, layout.all_images)), map(layout.id_of, files))
    shapes: dict[Path, list[Boxes]] = {}
    samples: dict[Path, Sample] = {}
    flagged: list[tuple[Sample, Path, list[str]]] = []
    for file in files:
        if '"shapes"' not in (text := read_text(file)):
            collector.notes.append(f"{layout.id_of(file)} is no LabelMe file, and was passed over.")
            continue
        content = decode_json(text, _File, file, "a LabelMe file with shapes")
        image = _image_of(file, content, layout, index)
        size = (content.image_width, content.image_height) if content.image_width and content.image_height else None
        samples[image] = layout.sample(image, size, split=split_in(file.parent.relative_to(path)))
        shapes.setdefault(image, []).append(_boxes(content, file, collector))  # some keep a file for each cell
        flagged.append((samples[image], file, [name for name, is_set in (content.flags or {}).items() if is_set]))
    folders = {image.parent for image in samples}
    others = [image for image in layout.all_images if image.parent in folders and image not in samples]
    collector.findings += [Finding("unlabelled", layout.id_of(image)) for image in others]
    if not any(len(boxes) for of_image in shapes.values() for boxes in of_image) and any(row[2] for row in flagged):
        for sample, file, flags in flagged:
            collector.add_classified(sample, flags, file)
        return collector.finish(settings.name, "classification", sort_classes=True)
    for image, sample in samples.items():
        collector.add(replace(sample, labels=Boxes.joined(shapes[image])))
    return collector.finish(settings.name, "detection", sort_classes=True)


def _image_of(file: Path, content: _File, layout: Layout, index: NameIndex) -> Path:
    """The file's own name comes first: renaming leaves imagePath behind."""
    written = file.parent / typed_path(content.image_path or file.name)
    for name in (file.with_suffix(""), written, file.with_name(written.name)):
        found = [layout.all_images[at] for at in index.matches(layout.id_of(name))]
        found = [image for image in found if image.name == written.name] or found
        if len(found) > 1:
            raise UserError(f"{file}: could label {some(found)}. Put it beside its image.")
        if found:
            return found[0]
    raise UserError(f"{file}: its image {written.name} is not under {layout.root}. Put it beside the file.")


def _boxes(content: _File, file: Path, collector: Collector) -> Boxes:
    xyxy, classes = [], []
    for number, shape in enumerate(content.shapes, start=1):
        place, points = f"{file}, shape {number}", np.array(shape.points).reshape(-1, 2)
        if shape.shape_type in _WITH_NO_AREA or len(points) < 2:
            raise UserError(f"{place}: is a {shape.shape_type or 'point'}. Draw a box or an outline around the cell.")
        if not str(shape.label).strip():
            raise UserError(f"{place}: has no label. Give it its class.")
        if shape.shape_type == "circle":  # its centre, and a point on its rim
            radius = np.linalg.norm(points[1] - points[0])
            points = np.array([points[0] - radius, points[0] + radius])
        xyxy.append([*points.min(axis=0), *points.max(axis=0)])
        classes.append(collector.class_index(str(shape.label), place))
    return Boxes.of(xyxy, classes)
