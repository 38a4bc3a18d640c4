"""Pascal VOC: one XML file per image, split by ImageSets lists or by folders."""

import math
import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from bench.core.dataset import Boxes, Dataset, Finding
from bench.core.errors import UserError, some
from bench.core.files import read_lines, read_text
from bench.core.geometry import turned
from bench.data.collector import Collector
from bench.data.layout import Layout, split_called, split_in, typed_path, walk
from bench.data.name_index import NameIndex
from bench.data.settings import DatasetSettings
from bench.data.table import as_number

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    if path.is_file():
        raise UserError(f"{path}: is one file, but dataset=voc reads a folder of XML files and images. Give that.")
    collector = Collector(path, settings.labels.class_names)
    files = list(walk(path, {".xml"}))
    listed = _listed_splits(files, layout)
    index = NameIndex(list(map(layout.id_of, layout.all_images)), map(layout.id_of, files))
    labelled: dict[Path, Path] = {}
    for file in files:
        annotation = parse_xml(file)
        if annotation.tag != "annotation":
            collector.notes.append(f"{layout.id_of(file)} is no VOC annotation, and was passed over.")
            continue
        image = _image_of(file, annotation, layout, index)
        if labelled.setdefault(image, file) != file:
            raise UserError(f"{labelled[image]} and {file} both label {image}. Add the missing image, or remove one.")
        size = _size(annotation, file)
        boxes = _boxes(annotation, file, collector, layout.id_of(image))
        unlisted = None if listed else split_in(file.parent.relative_to(path))
        for split in listed.get(file, [unlisted]):
            collector.add(layout.sample(image, size, labels=boxes, split=split))
    folders = {image.parent for image in labelled}
    others = [image for image in layout.all_images if image.parent in folders and image not in labelled]
    collector.findings += [Finding("unlabelled", layout.id_of(image)) for image in others]
    return collector.finish(settings.name, "detection", sort_classes=True)


def _listed_splits(files: list[Path], layout: Layout) -> dict[Path, list[str | None]]:
    lists = [file for file in walk(layout.root, {".txt"}) if split_called(file.stem)]
    lists = [file for file in lists if file.parent.name.lower() not in ("segmentation", "layout", "action")]
    lists.sort(key=lambda file: file.stem.lower() == "trainval")  # it only adds what the others leave out
    lines = [(file, number, line) for file in lists for number, line in read_lines(file)]
    names = [layout.id_of(file.parent / typed_path(line)) for file, _, line in lines]
    index = NameIndex(list(map(layout.id_of, files)), names)
    splits: dict[Path, list[str | None]] = {}
    for (file, number, line), name in zip(lines, names, strict=True):
        found = [files[at] for at in index.matches(name)]
        if not found:
            raise UserError(f"{file}, line {number}: {line} has no XML file. Add it, or remove the line.")
        if len(found) > 1:
            raise UserError(f"{file}, line {number}: {line} could be {some(found)}. Add its folder to the line.")
        if file.stem.lower() != "trainval" or found[0] not in splits:
            splits.setdefault(found[0], []).append(split_called(file.stem))
    return splits


def parse_xml(file: Path) -> ElementTree.Element:
    try:
        annotation = ElementTree.fromstring(read_text(file).lstrip())
    except ElementTree.ParseError as error:
        raise UserError(f"{file}: is not valid XML ({error}). Save it again from the labelling tool.") from error
    for element in annotation.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return annotation


def _image_of(file: Path, annotation: ElementTree.Element, layout: Layout, index: NameIndex) -> Path:
    """The file's own name is more often right than its <filename>, which renaming leaves behind."""
    named = typed_path(annotation.findtext("filename") or file.stem)
    positions = index.matches(layout.id_of(file)) or index.matches(layout.id_of(file.parent / named.name))

    def closeness(image: Path) -> tuple[int, bool, bool]:
        shared = Path(os.path.commonpath([image.absolute(), file.absolute()]))
        return len(shared.parts), "image" in image.parent.name.lower(), image.suffix == named.suffix

    if not positions:
        expected = Path(*("JPEGImages" if part == "Annotations" else part for part in Path(layout.id_of(file)).parts))
        return layout.root / expected.with_suffix(".jpg")
    best, *others = sorted((layout.all_images[at] for at in positions), key=closeness, reverse=True)
    if others and best.parent != others[0].parent and closeness(best) == closeness(others[0]):
        raise UserError(f"{file}: could label {best} or {others[0]}. Put it in a folder named like its image's.")
    return best


def _size(annotation: ElementTree.Element, file: Path) -> tuple[int, int] | None:
    if not all((annotation.findtext(f"size/{side}") or "").strip() for side in ("width", "height")):
        return None
    width, height = (round(_number(annotation, f"size/{side}", str(file))) for side in ("width", "height"))
    return (width, height) if width > 0 and height > 0 else None


def _boxes(annotation: ElementTree.Element, file: Path, collector: Collector, image_id: str) -> Boxes:
    xyxy, classes = [], []
    for number, element in enumerate(annotation.findall("object"), start=1):
        place = f"{file}, object {number}"
        if not (name := (element.findtext("name") or "").strip()):
            raise UserError(f"{place}: has no <name>. Add its class.")
        x1, y1, x2, y2 = (_number(element, f"bndbox/{corner}", place) for corner in _CORNERS)
        box = np.array([[min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)]])
        rotation = element.find("attributes/attribute[name='rotation']")  # CVAT's
        if rotation is not None and (degrees := _number(rotation, "value", place)):
            box = turned(box, np.array([degrees]))
            collector.findings.append(Finding("turned", image_id))
        xyxy.append(box)
        classes.append(collector.class_index(name, place))
    return Boxes.of(xyxy, classes)


def _number(element: ElementTree.Element, tag: str, place: str) -> float:
    text = element.findtext(tag) or ""
    value = as_number(text)
    if not math.isfinite(value):
        raise UserError(f"{place}: <{tag}> is {text.strip()!r}. It should be a number of pixels.")
    return value
