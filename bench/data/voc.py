"""Pascal VOC: one XML file per image, split by ImageSets lists or by folders."""

import math
import os
from pathlib import Path
from xml.etree import ElementTree

from bench.core.dataset import Boxes, Dataset, Finding
from bench.core.errors import UserError
from bench.core.files import read_lines, read_text
from bench.data.collector import Collector
from bench.data.layout import IMAGE_SUFFIXES, Layout, fold_name, split_called, split_in, typed_path, walk
from bench.data.settings import DatasetSettings

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    collector = Collector(path, settings.class_names)
    files = list(walk(layout.root, {".xml"}))
    listed = _listed_splits(layout.root, {fold_name(file.stem) for file in files})
    labelled = set()
    for file in files:
        if (annotation := _parse(file)).tag != "annotation":
            continue
        image = _image_of(file, annotation, layout)
        labelled.add(image)
        by_folder = split_in(file.parent.relative_to(layout.root))
        size, boxes = _size(annotation, file), _boxes(annotation, file, collector)
        for split in listed.get(fold_name(file.stem), [None if listed else by_folder]):
            collector.add(layout.sample(image, size, labels=boxes, split=split))
    folders = {image.parent for image in labelled}
    others = [image for image in layout.images_under(layout.root) if image.parent in folders and image not in labelled]
    collector.findings += [Finding("unlabelled", layout.id_of(image)) for image in others]
    return collector.finish(settings.name, "detection", sort_classes=True)


def _listed_splits(root: Path, stems: set[str]) -> dict[str, list[str | None]]:
    lists = [file for file in walk(root, {".txt"}) if split_called(file.stem)]
    lists = [file for file in lists if file.parent.name.lower() not in ("segmentation", "layout", "action")]
    splits: dict[str, list[str | None]] = {}
    for file in sorted(lists, key=lambda file: file.stem.lower() == "trainval"):
        for number, line in read_lines(file):
            name = typed_path(line)
            stem = fold_name(name.stem if name.suffix.lower() in {*IMAGE_SUFFIXES, ".xml"} else name.name)
            if stem not in stems:
                raise UserError(f"{file}, line {number}: {line} has no XML file. Add it, or remove the line.")
            if file.stem.lower() != "trainval" or stem not in splits:
                splits.setdefault(stem, []).append(split_called(file.stem))
    return splits


def _parse(file: Path) -> ElementTree.Element:
    try:
        annotation = ElementTree.fromstring(read_text(file).lstrip())
    except ElementTree.ParseError as error:
        raise UserError(f"{file}: is not valid XML ({error}). Save it again from the labelling tool.") from error
    for element in annotation.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return annotation


def _image_of(file: Path, annotation: ElementTree.Element, layout: Layout) -> Path:
    """The file's own name is more often right than its <filename>, which renaming leaves behind."""
    named = typed_path(annotation.findtext("filename") or file.stem)
    images = layout.images_with_stem(file.stem) or layout.images_with_stem(named.stem)

    def closeness(image: Path) -> tuple[int, int, bool, bool]:
        shared = Path(os.path.commonpath([image.absolute(), file.absolute()]))
        alike = len(set(image.parent.parts) & set(file.parent.parts))
        return len(shared.parts), alike, "image" in image.parent.name.lower(), image.suffix == named.suffix

    return max(images, key=closeness, default=file.parent.parent / "JPEGImages" / f"{file.stem}.jpg")


def _size(annotation: ElementTree.Element, file: Path) -> tuple[int, int] | None:
    if not all((annotation.findtext(f"size/{side}") or "").strip() for side in ("width", "height")):
        return None
    width, height = (round(_number(annotation, f"size/{side}", str(file))) for side in ("width", "height"))
    return (width, height) if width > 0 and height > 0 else None


def _boxes(annotation: ElementTree.Element, file: Path, collector: Collector) -> Boxes:
    xyxy, classes = [], []
    for number, element in enumerate(annotation.findall("object"), start=1):
        place = f"{file}, object {number}"
        if not (name := (element.findtext("name") or "").strip()):
            raise UserError(f"{place}: has no <name>. Add its class.")
        x1, y1, x2, y2 = (_number(element, f"bndbox/{corner}", place) for corner in _CORNERS)
        xyxy.append((min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)))
        classes.append(collector.class_index(name, place))
    return Boxes.of(xyxy, classes)


def _number(element: ElementTree.Element, tag: str, place: str) -> float:
    text = element.findtext(tag) or ""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise UserError(f"{place}: <{tag}> is {text.strip()!r}. It should be a number of pixels.")
    return value
