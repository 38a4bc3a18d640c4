"""YOLO's text files: one for each image, with a row for each cell."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.core.dataset import Boxes, Finding
from bench.core.errors import UserError
from bench.core.files import read_lines
from bench.data.collector import Collector
from bench.data.layout import IMAGE_SUFFIXES, Layout, fold_name, split_called, walk

CLASS_LISTS = ("classes.txt", "obj.names", "classes.names")
_EDGE_SLACK = 0.25  # a value this far outside 0…1 is a sloppy edge; any further, it is in pixels


def add_images(
    collector: Collector, layout: Layout, images: dict[str | None, list[Path]], keypoints: bool = False
) -> set[Path]:
    """Adds each split's images with the boxes of their label files, and returns the folders of those files."""
    used: set[Path] = set()
    for split, paths in images.items():
        label_files = [_label_file(path, layout) for path in paths]
        if paths and not any(label_files):
            raise UserError(
                f"{collector.source}: no image of the {split or 'whole'} set has a label file. "
                f"For {paths[0]} it should be {_in_labels_folder(paths[0])}."
            )
        for path, label_file in zip(paths, label_files, strict=True):
            sample = layout.sample(path, split=split, labels=Boxes.of())
            if label_file:
                used.add(label_file)
                sample = replace(sample, labels=_read_boxes(label_file, sample.size, collector.class_count, keypoints))
            else:
                collector.findings.append(Finding("no_label_file", sample.id))
            collector.add(sample)
    folders = {file.parent for file in used}
    unused = {file for folder in folders for file in walk(folder, {".txt"}) if is_label_file(file)} - used
    if unused:
        stems = {fold_name(image.stem) for image in layout.all_images}
        strays = sorted(file for file in unused if fold_name(file.stem) not in stems)
        collector.findings += [Finding("no_image", layout.id_of(file)) for file in strays]
    return folders


def is_label_file(file: Path) -> bool:
    return fold_name(file.name) not in CLASS_LISTS and not split_called(file.stem)


def read_scored_rows(file: Path, class_count: int) -> np.ndarray:
    """A tool's predictions: rows of class, corners as shares of the image, and confidence."""

    def scored(values: list[float]) -> tuple[float, ...]:
        if len(values) < 6 or len(values) % 2 or not 0 <= values[-1] <= 1:
            raise ValueError("has no confidence as its last value. Save the predictions with save_conf=True.")
        return *_class_and_corners(values[:-1], class_count + 1), values[-1]  # the classes may count from 1

    return _read_rows(file, scored).reshape(-1, 6)


def _in_labels_folder(image: Path) -> Path:
    parts = list(image.with_suffix(".txt").parts)
    if folders := [at for at, part in enumerate(parts[:-1]) if part.lower() in ("images", "jpegimages")]:
        parts[folders[-1]] = "labels"
    return Path(*parts)


def _label_file(image: Path, layout: Layout) -> Path | None:
    places = [_in_labels_folder(image), image.with_suffix(".txt")]
    if image.is_relative_to(layout.root / "images"):  # a patient's folder in there may have its own `images`
        places.append(layout.root / "labels" / image.relative_to(layout.root / "images").with_suffix(".txt"))
    if Path(image.stem).suffix.lower() not in IMAGE_SUFFIXES:
        places += [place.with_name(f"{image.name}.txt") for place in places]
    return next(filter(None, map(layout.existing, places)), None)


def _read_boxes(file: Path, size: tuple[int, int], class_count: int, keypoints: bool) -> Boxes:
    def labelled(values: list[float]) -> tuple[float, ...]:
        if len(values) == 6 and not keypoints:
            raise ValueError(
                "has a sixth value, which seems to be a confidence. These are a model's predictions: remove that "
                "column to use them as labels, or give their folder to `score`."
            )
        return _class_and_corners(values[:5] if keypoints else values, class_count)

    table = _read_rows(file, labelled).reshape(-1, 5)
    return Boxes.of((table[:, 1:] * (size * 2)).round(6), table[:, 0])


def _read_rows(file: Path, parse: Callable[[list[float]], tuple[float, ...]]) -> np.ndarray:
    rows = []
    for number, line in read_lines(file):
        try:
            rows.append(parse(_numbers(line)))
        except ValueError as error:
            raise UserError(f"{file}, line {number}: {line[:60]!r} {error}") from error
    return np.array(rows)


def _numbers(line: str) -> list[float]:
    fields = re.split(r"\s*;\s*|,?\s+", line.partition("#")[0].strip(" \t;,"))
    fields = fields[0].split(",") if len(fields) == 1 else [field.replace(",", ".") for field in fields]
    try:
        return list(map(float, fields))
    except ValueError:
        return []


def _class_and_corners(row: list[float], class_count: int) -> tuple[float, ...]:
    if len(row) < 5 or len(row) % 2 == 0 or not all(map(math.isfinite, row)):
        raise ValueError("is not `class x y width height` or a polygon. Correct or remove the line.")
    label, *values = row
    if not label.is_integer() or not 0 <= label < class_count:
        raise ValueError(f"has class {label:g}, which is not one of 0…{class_count - 1}. Correct it, or name more.")
    if max(values) > 1 + _EDGE_SLACK or min(values) < -_EDGE_SLACK:
        raise ValueError("seems to be in pixels. Divide by the image's width and height, to give 0…1.")
    if len(values) > 4:
        return label, min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    x, y, width, height = values
    return label, x - width / 2, y - height / 2, x + width / 2, y + height / 2
