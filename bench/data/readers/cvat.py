"""CVAT's own XML, "CVAT for images 1.1". An outline, ellipse or mask counts as the box around it."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from bench.core.dataset import Boxes, Dataset, Finding
from bench.core.errors import UserError
from bench.core.geometry import turned
from bench.data.cell_table import number_in
from bench.data.collector import Collector
from bench.data.layout import Layout, split_called, split_in, walk
from bench.data.readers.coco import CocoImage, find_images
from bench.data.readers.voc import parse_xml
from bench.data.settings import DatasetSettings

_MEASURES = {
    "box": ("xtl", "ytl", "xbr", "ybr"),
    "ellipse": ("cx", "cy", "rx", "ry"),
    "mask": ("left", "top", "width", "height"),
}


def read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    collector = Collector(path, settings.labels.class_names)
    exports = {file: parse_xml(file) for file in ([path] if path.is_file() else walk(path, {".xml"}))}
    exports = {file: root for file, root in exports.items() if root.tag == "annotations"}
    has_shapes = any(shape.tag != "tag" for root in exports.values() for shape in root.iterfind("image/*"))
    has_tags = any(root.find("image/tag") is not None for root in exports.values())
    is_classified = has_tags and not has_shapes
    for file, root in exports.items():
        if root.find("track") is not None:
            raise UserError(f"{file}: holds the tracks of a video. Export it as 'CVAT for images 1.1'.")
        of_file = None if path.is_file() else split_in(file.parent.relative_to(path), file.name)
        for element in root.iterfind("image"):
            element.set("split", split_called(element.get("subset", "")) or of_file or "")
        for split in dict.fromkeys(element.get("split") for element in root.iterfind("image")):
            elements = [element for element in root.iterfind("image") if element.get("split") == split]
            _add_images(elements, file, split or None, layout, collector, is_classified)
    return collector.finish(settings.name, "classification" if is_classified else "detection", sort_classes=True)


def _add_images(
    elements: list[Element], file: Path, split: str | None, layout: Layout, collector: Collector, is_classified: bool
) -> None:
    images = [_described(element, file) for element in elements]
    for element, image, found in zip(elements, images, find_images(images, file, split, layout), strict=True):
        sample, place = layout.sample(found, image.size, split=split), f"{file}, image {image.file_name}"
        if is_classified:
            collector.add_classified(sample, [tag.get("label", "") for tag in element.iterfind("tag")], place)
            continue
        shapes = [shape for shape in element if shape.tag != "tag"]
        if not all(shape.get("label", "").strip() for shape in shapes):
            raise UserError(f"{place}: a shape has no label. Give it its class.")
        collector.findings += [Finding("turned", sample.id) for shape in shapes if _rotation(shape, place)]
        classes = [collector.class_index(shape.get("label", ""), place) for shape in shapes]
        collector.add(replace(sample, labels=Boxes.of([_box(shape, place) for shape in shapes], classes)))


def _described(element: Element, file: Path) -> CocoImage:
    name = element.get("name", "")
    width, height = (number_in(element.get(side) or "0", f"{file}, image {name}") for side in ("width", "height"))
    return CocoImage(element.get("id", ""), name, width, height)


def _rotation(shape: Element, place: str) -> float:
    return number_in(shape.get("rotation") or "0", place)


def _box(shape: Element, place: str) -> np.ndarray:
    if shape.tag in ("polygon", "polyline"):
        numbers = [number_in(text, place) for text in re.split("[,;]", shape.get("points", "").strip("; "))]
        return np.array([min(numbers[::2]), min(numbers[1::2] or [0]), max(numbers[::2]), max(numbers[1::2] or [0])])
    if shape.tag not in _MEASURES:
        raise UserError(f"{place}: has {shape.tag}, which give no box. Draw a box or an outline around each cell.")
    start, rest = np.reshape([number_in(shape.get(key, ""), place) for key in _MEASURES[shape.tag]], (2, 2))
    degrees = _rotation(shape, place)
    if shape.tag == "ellipse":
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        reach = np.hypot(rest * cos, rest[::-1] * sin)
        return np.hstack([start - reach, start + reach])
    return turned(np.hstack([start, start + rest if shape.tag == "mask" else rest])[None], np.array([degrees]))[0]
