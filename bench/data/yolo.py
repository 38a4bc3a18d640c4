"""YOLO: a data.yaml with folders or list files, Roboflow's export, or plain folders with a classes.txt."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.dataset import Boxes, Dataset, Finding
from bench.core.errors import UserError, some
from bench.core.files import read_lines, read_yaml
from bench.data.collector import Collector
from bench.data.layout import Layout, fold_name, is_clutter, split_called, split_in, typed_path, walk
from bench.data.settings import DatasetSettings

_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names")
_EDGE_SLACK = 0.25  # a value this far outside 0…1 is a sloppy edge; any further, it is in pixels


def read_yolo(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    config_path = path if path.is_file() else _find_config(path)
    config = {str(key).strip().lower(): value for key, value in read_yaml(config_path).items()} if config_path else {}
    source = config_path or path
    collector = Collector(source, settings.class_names or _class_names(config, source))
    images = _listed_images(config, source, layout, collector) or _images_by_folder(layout)
    add_images(collector, layout, images, keypoints="kpt_shape" in config)
    return collector.finish(settings.name, "detection")


def add_images(
    collector: Collector, layout: Layout, images: dict[str | None, list[Path]], keypoints: bool = False
) -> None:
    """Add each split's images with the boxes of their label files."""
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
    beside = {file for folder in {file.parent for file in used} for file in walk(folder, {".txt"})}
    strays = sorted(
        file for file in beside - used if fold_name(file.name) not in _CLASS_LISTS and not split_called(file.stem)
    )
    collector.findings += [Finding("no_image", layout.id_of(f)) for f in strays if not layout.images_with_stem(f.stem)]


def read_image_list(file: Path, layout: Layout, bases: list[Path]) -> list[Path]:
    images = []
    for number, line in read_lines(file):
        image = next(filter(None, map(layout.image, _candidates(line, [file.parent, *bases]))), None)
        if image is None:
            raise UserError(f"{file}, line {number}: there is no image {line}. Correct or remove the line.")
        images.append(image)
    return images


def _find_config(folder: Path) -> Path | None:
    files = [file for file in sorted(folder.iterdir()) if file.suffix.lower() in (".yaml", ".yml")]
    files = [file for file in files if not is_clutter(file.name)]
    files = [file for file in files if file.stem.lower() in ("data", "dataset")] or files
    if len(files) > 1:
        raise UserError(f"{folder}: holds {some(file.name for file in files)}. Set dataset.path to the one to use.")
    return files[0] if files else None


def _class_names(config: dict[str, Any], source: Path) -> list[str]:
    names = config.get("names")
    if isinstance(names, dict):
        by_index = {str(key): name for key, name in names.items()}
        if by_index.keys() != {str(index) for index in range(len(names))}:
            raise UserError(f"{source}: the keys of `names` must count from 0 with no gaps.")
        names = [by_index[str(index)] for index in range(len(names))]
    if isinstance(names, list) and names:
        return [str(name) for name in names]
    folder = source if source.is_dir() else source.parent
    for file in walk(folder, {".txt", ".names"}):
        if fold_name(file.name) in _CLASS_LISTS and (lines := [line for _, line in read_lines(file)]):
            numbered = [re.fullmatch(rf"{index}[\s:,]+(.+)", line) for index, line in enumerate(lines)]
            return [found[1] for found in numbered if found] if all(numbered) else lines
    raise UserError(f"{source}: names no classes. Add a `names:` list or a classes.txt, or set dataset.classes=[a,b].")


def _listed_images(
    config: dict[str, Any], source: Path, layout: Layout, collector: Collector
) -> dict[str | None, list[Path]]:
    bases = [layout.root / typed_path(str(config.get("path") or ".")), layout.root]
    images: dict[str | None, list[Path]] = {}
    for key, entries in config.items():
        if not (split := split_called(key)) or not entries:
            continue
        for entry in map(str, entries if isinstance(entries, list) else [entries]):
            if found := next(filter(None, _entry_images(entry, layout, bases)), None):
                images.setdefault(split, []).extend(found)
            elif split == "test" and "roboflow" in config:  # its exports name a test folder even with none
                collector.notes.append(f"{source.name} names a test folder that the export doesn't hold.")
            else:
                raise UserError(f"{source}: `{key}: {entry}` leads to no images. Give it relative to this file.")
    return images


def _entry_images(entry: str, layout: Layout, bases: list[Path]) -> Iterator[list[Path]]:
    for path in _candidates(entry, bases):
        file = layout.existing(path)
        if file and file.is_file():
            yield read_image_list(file, layout, bases)
        else:
            yield layout.images_under(path / "images") or layout.images_under(path)


def _candidates(entry: str, bases: list[Path]) -> Iterator[Path]:
    """Where an entry may point, also after the folder has moved from the machine on which it was written."""
    path = typed_path(entry)
    if path.parts[:1] == ("..",):  # Roboflow writes ../train/images for a folder beside the file
        yield bases[-1].joinpath(*path.parts[1:])
    yield from (base / path for base in bases)
    if re.match(r"/|[A-Za-z]:/|data/", path.as_posix()):
        yield from (bases[-1].joinpath(*path.parts[start:]) for start in range(1, len(path.parts) - 1))


def _images_by_folder(layout: Layout) -> dict[str | None, list[Path]]:
    images: dict[str | None, list[Path]] = {}
    for path in layout.images_under(layout.root):
        images.setdefault(split_in(path.parent.relative_to(layout.root)), []).append(path)
    return images


def _in_labels_folder(image: Path) -> Path:
    parts = list(image.with_suffix(".txt").parts)
    if folders := [at for at, part in enumerate(parts[:-1]) if part.lower() in ("images", "jpegimages")]:
        parts[folders[-1]] = "labels"
    return Path(*parts)


def _label_file(image: Path, layout: Layout) -> Path | None:
    return layout.existing(_in_labels_folder(image)) or layout.existing(image.with_suffix(".txt"))


def _read_boxes(file: Path, size: tuple[int, int], class_count: int, keypoints: bool) -> Boxes:
    rows = []
    for number, line in read_lines(file):
        try:
            rows.append(_parse_row(line, class_count, keypoints))
        except ValueError as error:
            raise UserError(f"{file}, line {number}: {error}") from error
    table = np.array(rows).reshape(-1, 5)
    return Boxes.of((table[:, 1:] * (size * 2)).round(6), table[:, 0])


def _parse_row(line: str, class_count: int, keypoints: bool) -> tuple[float, ...]:
    """Class and corners, as shares of the image."""
    fields = re.split(r"\s*;\s*|,?\s+", line.partition("#")[0].strip(" \t;,"))
    fields = fields[0].split(",") if len(fields) == 1 else [field.replace(",", ".") for field in fields]
    try:
        label, *values = map(float, fields[:5] if keypoints else fields)
    except ValueError:
        values = []
    if len(values) < 4 or len(values) % 2 or not all(map(math.isfinite, values)):
        raise ValueError(f"{line[:60]!r} is not `class x y width height` or a polygon. Correct or remove the line.")
    if not label.is_integer() or not 0 <= label < class_count:
        raise ValueError(f"class {fields[0]} is not one of 0…{class_count - 1}. Correct it, or name more classes.")
    if max(values) > 1 + _EDGE_SLACK or min(values) < -_EDGE_SLACK:
        raise ValueError(f"{line[:60]!r} seems to be in pixels. Divide by the image's width and height, to give 0…1.")
    if len(values) > 4:
        return label, min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    x, y, width, height = values
    return label, x - width / 2, y - height / 2, x + width / 2, y + height / 2
